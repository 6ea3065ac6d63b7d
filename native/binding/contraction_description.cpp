// What a recording keeps of a contraction.
#include "binding/contraction.h"

#include <cstdlib>

#include "binding/analysis.h"

namespace tuned::binding {

// As tuned/contraction.py reads it. Each array's axes are in their order in memory, and those of
// one element are left out. Nothing is written if there is no room or a letter is lacking.
void Contraction::spell(Description& description) const {
    const uint8_t* letters = bytes_in(labels_) + PyBytes_GET_SIZE(labels_.get()) - index_count_;
    decltype(description.spelling) text{};
    size_t length = 0;
    const auto write = [&](int64_t byte) {
        if (length++ < text.size()) text[length - 1] = static_cast<uint8_t>(byte);
    };
    uint8_t by_appearance[TUNED_MOST_AXES];
    uint64_t seen = 0;
    int seen_count = 0;
    for (int i = 0; i <= count_; ++i) {
        if (i == count_) write('-');
        if (i > 0) write(i == count_ ? '>' : ',');
        const int64_t* strides = strides_of(i);
        for (uint64_t left = masks_[i]; left;) {
            int outermost = __builtin_ctzll(left);
            for (int index = outermost + 1; index < index_count_; ++index) {
                if (left >> index & 1 && std::abs(strides[index]) > std::abs(strides[outermost])) {
                    outermost = index;
                }
            }
            const uint64_t bit = uint64_t{1} << outermost;
            left ^= bit;
            if (sizes_[outermost] == 1) continue;
            if (!letters[outermost]) return;
            write(letters[outermost]);
            if (!(seen & bit)) by_appearance[seen_count++] = static_cast<uint8_t>(outermost);
            seen |= bit;
        }
    }
    write(0);
    for (int i = 0; i < seen_count; ++i) {
        for (int64_t size = sizes_[by_appearance[i]]; size; size >>= 7) {
            write((size & 0x7f) | (size > 0x7f ? 0x80 : 0));
        }
    }
    if (length <= text.size()) description.spelling = text;
}

Description Contraction::describe() {
    Description description{};
    description.entry = request_.entry;
    description.reason = reason_;
    description.mode = static_cast<int8_t>(request_.mode);
    if (descr_) description.type_number = static_cast<int16_t>(descr_.descr()->type_num);
    if (reason_ != Reason::none && reason_ != Reason::range && reason_ != Reason::plan) {
        return description;
    }
    description.optimize = static_cast<bool>(request_.optimize);
    for (int i = 0; i < std::min(count_, 2); ++i) {
        const tuned_dtype own = tensors_[i].dtype;
        if (own != job_.result.dtype) description.own_dtypes[i] = static_cast<int8_t>(own);
    }
    if (count_ == 2) {
        description.sizes = {1, 1, 1, 1};
        for (int index = 0; index < index_count_; ++index) {
            const bool in_a = masks_[0] >> index & 1, in_b = masks_[1] >> index & 1;
            int64_t& size = description.sizes[index >= result_ndim_ ? 3 : !in_a ? 2 : !in_b];
            if (__builtin_mul_overflow(size, sizes_[index], &size)) size = 0;
        }
    }
    spell(description);
    return description;
}

}  // namespace tuned::binding
