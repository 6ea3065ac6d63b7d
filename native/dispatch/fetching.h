// How operands that may not be in the caches are read: in long streams, or behind a lookahead.
#pragma once
#include "dispatch/choices.h"

namespace tuned {

// Whether so few rows meet so big a B that it is best read once, in a few long streams.
bool suits_streaming(const Draft& draft, const Shape& shape);

// Whether dot tiles should read A in a few long streams, with their rows far apart.
bool suits_spreading(const Machine& machine, const Shape& shape);
bool suits_spreading_by_vector(const Machine& machine, double line_bytes, Index stride);

// Sets the lookahead, the probe, the streams and the distances, once the kept matrix is chosen.
void choose_fetching(const Draft& draft);

// Whether B passes in whole rows: under a vector or two, or interleaved.
bool streams_rows(const Draft& draft);

// Whether one row of tiles reads B where it lies.
bool reads_once(const Draft& draft);

}  // namespace tuned
