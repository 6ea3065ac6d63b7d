// Partial vectors for instruction sets without masks.
#pragma once

namespace tuned {
namespace {

constexpr bool masks_are_free = false;

template <class Vector>
class FirstLanes {
   public:
    TUNED_INLINE explicit FirstLanes(Index lanes) : lanes_(lanes) {}

    TUNED_INLINE Vector load(const char* from) const {
        Vector value = {};
        TUNED_UNROLL(lane, most) {
            if (lane < lanes_) value[lane] = reinterpret_cast<const Lane*>(from)[lane];
        }
        return value;
    }
    TUNED_INLINE void store(char* to, Vector value) const {
        TUNED_UNROLL(lane, most) {
            if (lane < lanes_) reinterpret_cast<Lane*>(to)[lane] = value[lane];
        }
    }
    TUNED_INLINE Vector quieten(Vector value) const {
        decltype(value == value) unused = {};
        TUNED_UNROLL(lane, most) unused[lane] = lane < lanes_ ? 0 : -1;
        return (Vector)((decltype(unused))value | unused);
    }

   private:
    using Lane = std::decay_t<decltype(Vector{}[0])>;
    static constexpr int most = sizeof(Vector) / sizeof(Lane);
    Index lanes_;
};

}  // namespace
}  // namespace tuned
