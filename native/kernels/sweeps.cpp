#include "kernels/arithmetic.h"
#include "kernels/row.h"
#include "kernels/strided_sweeps.h"
#include "kernels/turned_sweep.h"

namespace tuned {
namespace {

template <int Part>
struct EachPart {
    static constexpr int lane(int l, int) { return l / 2 * 2 + Part; }
};

template <int Distance>
struct Partner {
    static constexpr int lane(int l, int) { return l ^ Distance; }
};

struct RealOfFirst {
    static constexpr int lane(int l, int lanes) { return l + l % 2 * lanes; }
};

// One vector of sums. A complex one is a times the real parts of b, and a times its others.
template <class Math, bool BStays, int Bytes = vector_bytes>
class Sum {
    using Narrow = NarrowMath<Math, Bytes>;
    using Vector = typename Narrow::Vector;
    using Lane = typename Math::Lane;

   public:
    template <class Lanes>
    TUNED_INLINE void add(const char* a, const char* b, Index at, const Lanes& lanes) {
        const Vector x = read(lanes, a + at);
        if constexpr (BStays) {
            TUNED_UNROLL(part, Math::components) {
                const Vector y = Narrow::broadcast(b + part * sizeof(Lane));
                parts_[part] = lanes.multiply_add(x, y, parts_[part]);
            }
        } else if constexpr (Math::components == 1) {
            parts_[0] = lanes.multiply_add(x, lanes.load(b + at), parts_[0]);
        } else {
            const Vector y = read(lanes, b + at);
            parts_[0] = lanes.multiply_add(x, shuffle<EachPart<0>>(y, y), parts_[0]);
            parts_[1] = lanes.multiply_add(x, shuffle<EachPart<1>>(y, y), parts_[1]);
        }
    }

    TUNED_INLINE void absorb(const Sum& other) {
        TUNED_UNROLL(part, Math::components) parts_[part] += other.parts_[part];
    }

    TUNED_INLINE Vector value(const SweepRun& run) const {
        if constexpr (Math::components == 1) {
            return parts_[0];
        } else {
            Vector real = parts_[0], imaginary = run.conjugates_b ? -parts_[1] : parts_[1];
            if (run.conjugates_a) {
                real = shuffle<RealOfFirst>(real, -real);
                imaginary = shuffle<RealOfFirst>(imaginary, -imaginary);
            }
            return Narrow::total({real, imaginary});
        }
    }

   private:
    // A complex vector is used twice, and a load that straddles two cache lines is dear.
    template <class Lanes>
    static TUNED_INLINE Vector read(const Lanes& lanes, const char* from) {
        if constexpr (Math::components == 1)
            return lanes.load(from);
        else
            return in_register(lanes.load(from));
    }

    Vector parts_[Math::components] = {};
};

template <int Vectors, bool BStays>
TUNED_INLINE void fetch_operands(const SweepRun& run, const char* a, const char* b, Index at) {
    fetch<Vectors>(a + at, run.a_ahead);
    if (!BStays) fetch<Vectors>(b + at, run.b_ahead);
}

template <class Vector, class Lanes>
TUNED_INLINE void write(Vector sums, char* c, bool keep, const Lanes& lanes) {
    lanes.store(c, keep ? sums + lanes.load(c) : sums);
}

template <class Math, bool BStays, int Vectors, class LastLanes>
TUNED_INLINE void sum_apart(const SweepRun& run, Index at, const LastLanes& last) {
    constexpr int whole = Vectors - 1;
    const Edge<Math, false> all(0);
    Sum<Math, BStays> sums[Vectors];
    const char *a = run.a, *b = run.b;
    Index left = run.depth;
    do {
        fetch_operands<Vectors, BStays>(run, a, b, at);
        TUNED_UNROLL(v, whole) sums[v].add(a, b, at + v * vector_bytes, all);
        sums[whole].add(a, b, at + whole * vector_bytes, last);
        a += run.a_step;
        b += run.b_step;
    } while (--left > 0);
    char* const c = run.c + at;
    fetch<Vectors>(c, run.c_ahead);
    TUNED_UNROLL(v, whole) write(sums[v].value(run), c + v * vector_bytes, run.keep, all);
    write(sums[whole].value(run), c + whole * vector_bytes, run.keep, last);
}

// A row of one vector would wait for each step, so the steps take turns in several sums.
template <class Math, bool BStays>
TUNED_INLINE void sum_in_turns(const SweepRun& run, const Edge<Math, true>& lanes) {
    Sum<Math, BStays> sums[sweep_vectors];
    const char *a = run.a, *b = run.b;
    const auto step = [&](int turn) TUNED_INLINE_LAMBDA {
        fetch_operands<1, BStays>(run, a, b, 0);
        sums[turn].add(a, b, 0, lanes);
        a += run.a_step;
        b += run.b_step;
    };
    Index left = run.depth;
    for (; left >= sweep_vectors; left -= sweep_vectors) TUNED_UNROLL(i, sweep_vectors) step(i);
    TUNED_UNROLL(i, sweep_vectors - 1) if (i < left) step(i);
    TUNED_UNROLL(i, sweep_vectors - 1) sums[0].absorb(sums[i + 1]);
    write(sums[0].value(run), run.c, run.keep, lanes);
}

constexpr Index block_bytes = sweep_vectors * vector_bytes;

// Rows end in `Vectors` vectors, of which the last may be partly filled.
template <class Math, bool BStays, int Vectors = 1>
void sweep_apart(const SweepRun& given) {
    const Index before_last = (given.length - 1) / Math::lanes;
    if constexpr (Vectors < sweep_vectors) {
        if (before_last % sweep_vectors >= Vectors)
            return sweep_apart<Math, BStays, Vectors + 1>(given);
    }
    SweepRun run = given;  // a copy, which the stores cannot alias
    const Index blocks = before_last / sweep_vectors * block_bytes;
    const Edge<Math, true> edge(run.length - before_last * Math::lanes);
    if (Vectors == 1 && blocks == 0 && !run.is_in_order && run.depth >= least_steps_in_turns) {
        do sum_in_turns<Math, BStays>(run, edge);
        while (has_next(run));
        return;
    }
    if (blocks == 0) {
        do sum_apart<Math, BStays, Vectors>(run, 0, edge);
        while (has_next(run));
        return;
    }
    do {
        for (Index at = 0; at < blocks; at += block_bytes)
            sum_apart<Math, BStays, sweep_vectors>(run, at, Edge<Math, false>(0));
        sum_apart<Math, BStays, Vectors>(run, blocks, edge);
    } while (has_next(run));
}

// A last vector whose unused lanes join the sum, and so are zero in both factors.
template <class Math, bool BStays>
class ZeroedEdge {
    using Vector = typename Math::Vector;

   public:
    TUNED_INLINE explicit ZeroedEdge(Index columns) : lanes_(columns * Math::components) {
        const Vector ones = (Vector)(Vector{} == Vector{});
        used_ = (Bits)load(reinterpret_cast<const char*>(&ones));
    }
    TUNED_INLINE Vector load(const char* from) const { return lanes_.load(from); }
    TUNED_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) const {
        return Math::multiply_add(a, BStays ? (Vector)((Bits)b & used_) : b, sum);
    }

   private:
    using Bits = VectorOf<uint32_t>;
    FirstLanes<Vector> lanes_;
    Bits used_;
};

// Adds lanes until only so many differ.
template <int Distance, class Vector>
TUNED_INLINE Vector join_lanes(Vector x, Index left) {
    if constexpr (Distance > 0) {
        if (Distance >= left)
            return join_lanes<Distance / 2>(x + shuffle<Partner<Distance>>(x, x), left);
    }
    return x;
}

template <class Math, class Vector>
TUNED_INLINE void write_first(Vector sums, char* c, bool keep) {
    using Lane = typename Math::Lane;
    TUNED_UNROLL(part, Math::components) {
        char* const to = c + part * sizeof(Lane);
        store<Lane>(to, keep ? sums[part] + load<Lane>(to) : sums[part]);
    }
}

template <class Math, bool BStays, int Vectors>
TUNED_INLINE void sum_joined(SweepRun run) {
    using Vector = typename Math::Vector;
    const Index whole = run.length / Math::lanes * vector_bytes, rest = run.length % Math::lanes;
    const Edge<Math, false> all(0);
    const ZeroedEdge<Math, BStays> edge(rest);
    const Edge<Math, true> row(run.width);
    do {
        Sum<Math, BStays> sums[Vectors];
        const char *a = run.a, *b = run.b;
        Index left = run.depth;
        do {
            Index at = 0;
            for (; Vectors > 1 && at + block_bytes <= whole; at += block_bytes) {
                fetch_operands<Vectors, BStays>(run, a, b, at);
                TUNED_UNROLL(v, Vectors) sums[v].add(a, b, at + v * vector_bytes, all);
            }
            TUNED_UNROLL(v, sweep_vectors - 1) {
                if (at == whole) break;
                fetch_operands<1, BStays>(run, a, b, at);
                sums[v % Vectors].add(a, b, at, all);
                at += vector_bytes;
            }
            if (rest) {
                fetch_operands<1, BStays>(run, a, b, at);
                sums[Vectors - 1].add(a, b, at, edge);
            }
            a += run.a_step;
            b += run.b_step;
        } while (--left > 0);
        TUNED_UNROLL(v, Vectors - 1) sums[0].absorb(sums[v + 1]);
        const Vector total =
            join_lanes<lanes_of<Vector> / 2>(sums[0].value(run), run.width * Math::components);
        if (run.width == 1)
            write_first<Math>(total, run.c, run.keep);
        else
            write(total, run.c, run.keep, row);
    } while (has_next(run));
}

template <class Math, bool BStays>
void sweep_joined(const SweepRun& run) {
    if (run.depth == 1 && run.width == 1 && run.length < sweep_vectors * Math::lanes) {
        SweepRun flat = run;
        flat.depth = flat.width = 1;  // which the compiler now knows
        return sum_joined<Math, BStays, 1>(flat);
    }
    sum_joined<Math, BStays, sweep_vectors>(run);
}

// Reads one element into all lanes of the narrowest vector.
template <class Math>
struct Lone {
    static constexpr int bytes = Math::rounds ? 16 : Math::size;
    using Narrow = NarrowMath<Math, bytes>;
    using Vector = typename Narrow::Vector;

    static TUNED_INLINE Vector load(const char* from) {
        if constexpr (Math::size == bytes)
            return tuned::load<Vector>(from);
        else if constexpr (Math::components == 1)
            return Narrow::broadcast(from);
        else
            return (Vector)NarrowOf<uint64_t, 16>{tuned::load<uint64_t>(from),
                                                  tuned::load<uint64_t>(from)};
    }
    static TUNED_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
        return Narrow::multiply_add(a, b, sum);
    }
};

template <class Math>
struct LoneSum {
    Sum<Math, true, Lone<Math>::bytes> sum;

    TUNED_INLINE void add(const char* a, const char* b) { sum.add(a, b, 0, Lone<Math>()); }
    TUNED_INLINE void absorb(const LoneSum& other) { sum.absorb(other.sum); }
    TUNED_INLINE void write(const SweepRun& run, char* c) const {
        write_first<Math>(sum.value(run), c, run.keep);
    }
};

template <class Math>
constexpr SweepKernel turned_for() {
    if constexpr (Math::rounds && Math::components == 1) return Turning<Math, LoneSum<Math>>::sweep;
    return nullptr;
}

template <class Lane, int Components = 1, class Math = Arithmetic<Lane, Components>>
constexpr SweepKernels sweeps_for = {{{sweep_apart<Math, false>, sweep_apart<Math, true>},
                                      {sweep_joined<Math, false>, sweep_joined<Math, true>}},
                                     strided_forms<LoneSum<Math>>,
                                     turned_for<Math>()};

}  // namespace

namespace TUNED_ISA {
#ifdef TUNED_ROUND_ONCE  // only floating-point numbers come here
constexpr NarrowSweeps narrow_sweeps = {};
constexpr SweepKernels int32_sweeps = {}, int64_sweeps = {};
#else
extern const NarrowSweeps narrow_sweeps;
constexpr SweepKernels int32_sweeps = sweeps_for<uint32_t>, int64_sweeps = sweeps_for<uint64_t>;
#endif
extern const Sweeps sweeps;
constexpr Sweeps sweeps = {int32_sweeps,       int64_sweeps,         sweeps_for<float>,
                           sweeps_for<double>, sweeps_for<float, 2>, sweeps_for<double, 2>,
                           &narrow_sweeps};
}  // namespace TUNED_ISA

}  // namespace tuned
