// A list that takes no memory from the heap while it is short. Planning makes hundreds of lists,
// and with std::vector it would spend most of its time on allocating them.
#pragma once
#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <type_traits>

namespace tuned {

// Has the meaning of std::vector, for as much as it offers.
template <class Item>
class ShortList {
    static_assert(std::is_trivial_v<Item>);

   public:
    ShortList() {}
    explicit ShortList(size_t count) {
        std::fill_n(make_room(count), count, Item{});
        size_ = count;
    }
    ShortList(const Item* first, const Item* last) { append(first, last); }
    ShortList(std::initializer_list<Item> items) : ShortList(items.begin(), items.end()) {}
    ShortList(const ShortList& other) : ShortList(other.begin(), other.end()) {}
    ShortList& operator=(const ShortList& other) {
        if (this == &other) return *this;
        size_ = 0;
        append(other.begin(), other.end());
        return *this;
    }

    size_t size() const { return size_; }
    bool empty() const { return size_ == 0; }
    Item* begin() { return items_; }
    Item* end() { return items_ + size_; }
    const Item* begin() const { return items_; }
    const Item* end() const { return items_ + size_; }
    auto rbegin() const { return std::make_reverse_iterator(end()); }
    auto rend() const { return std::make_reverse_iterator(begin()); }
    Item& operator[](size_t i) { return items_[i]; }
    const Item& operator[](size_t i) const { return items_[i]; }
    const Item& back() const { return items_[size_ - 1]; }

    bool operator==(const ShortList& other) const {
        return std::equal(begin(), end(), other.begin(), other.end());
    }

    void push_back(Item item) {
        make_room(size_ + 1)[size_] = item;
        ++size_;
    }

    // Items of another list.
    void append(const Item* first, const Item* last) {
        for (; first != last; ++first) push_back(*first);
    }

    void erase(Item* item) {
        for (--size_; item != end(); ++item) item[0] = item[1];
    }

   private:
    static constexpr size_t few = 8;

    Item* make_room(size_t count) {
        if (count > room_) grow(2 * count);
        return items_;
    }

    [[gnu::noinline]] void grow(size_t room) {
        std::unique_ptr<Item[]> more(new Item[room]);
        std::copy(begin(), end(), more.get());
        more_ = std::move(more);
        items_ = more_.get();
        room_ = room;
    }

    Item* items_ = few_;
    size_t size_ = 0, room_ = few;
    std::unique_ptr<Item[]> more_;
    Item few_[few];
};

}  // namespace tuned
