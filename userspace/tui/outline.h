// A list or tree with a cursor, of which a window is on the screen.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "userspace/model/catalog.h"

namespace bg {

class Outline {
 public:
  struct Item {
    uint32_t id = 0;  // For the owner.
    uint32_t depth = 0;
    uint64_t key = 0;  // The same from one Replace to the next.
    FunctionId function = 0;
    bool open = true;
  };
  using Test = std::function<bool(const Item&)>;

  // Each item comes before those below it. What the user folded stays so, and once the user has
  // moved the cursor it stays with its item.
  void Replace(std::vector<Item> items);

  const Item& item(size_t index) const { return items_[index]; }
  // Null if there are no items.
  const Item* current() const { return items_.empty() ? nullptr : &items_[cursor_]; }
  bool has_children(size_t index) const;

  void Move(int64_t rows);
  void Rewind();
  // Each moves the cursor in or out if there is nothing to unfold or fold.
  void Unfold();
  void Fold();
  void Toggle();
  // The current item and all below it.
  void SetAllOpen(bool open);
  // Moves to the next item that passes, starting `skip` items on and going round, and unfolds the
  // way there.
  bool Find(const Test& test, bool forward, size_t skip);

  // The indices of the items on a screen of `height` rows, which is scrolled to hold the cursor.
  std::span<const size_t> Window(size_t height);

 private:
  void SetOpen(size_t index, bool open);
  size_t ParentOf(size_t index) const;
  void Reveal(size_t index);
  void ListVisible();
  size_t CursorRow() const;

  std::vector<Item> items_;
  std::vector<size_t> visible_;
  std::unordered_map<uint64_t, bool> chosen_open_;
  size_t cursor_ = 0;
  size_t top_ = 0;
  bool cursor_moved_ = false;
};

}  // namespace bg
