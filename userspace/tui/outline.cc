#include "userspace/tui/outline.h"

#include <algorithm>

namespace bg {

void Outline::Replace(std::vector<Item> items) {
  const bool follows = cursor_moved_ && !items_.empty();
  const uint64_t key = follows ? items_[cursor_].key : 0;
  items_ = std::move(items);
  cursor_ = 0;
  for (size_t index = 0; index < items_.size(); ++index) {
    Item& item = items_[index];
    if (const auto chosen = chosen_open_.find(item.key); chosen != chosen_open_.end()) {
      item.open = chosen->second;
    }
    if (follows && item.key == key) cursor_ = index;
  }
  Reveal(cursor_);
}

bool Outline::has_children(size_t index) const {
  return index + 1 < items_.size() && items_[index + 1].depth > items_[index].depth;
}

void Outline::Move(int64_t rows) {
  if (visible_.empty()) return;
  const int64_t last = std::ssize(visible_) - 1;
  cursor_ = visible_[std::clamp<int64_t>(static_cast<int64_t>(CursorRow()) + rows, 0, last)];
  cursor_moved_ = true;
}

void Outline::Rewind() {
  cursor_ = 0;
  cursor_moved_ = false;
}

void Outline::Unfold() {
  if (!has_children(cursor_)) return;
  items_[cursor_].open ? Move(1) : Toggle();
}

void Outline::Fold() {
  if (items_.empty()) return;
  if (has_children(cursor_) && items_[cursor_].open) return Toggle();
  cursor_ = ParentOf(cursor_);
}

void Outline::Toggle() {
  if (!has_children(cursor_)) return;
  SetOpen(cursor_, !items_[cursor_].open);
  ListVisible();
}

void Outline::SetAllOpen(bool open) {
  for (size_t index = cursor_; index < items_.size(); ++index) {
    if (index > cursor_ && items_[index].depth <= items_[cursor_].depth) break;
    if (has_children(index)) SetOpen(index, open);
  }
  ListVisible();
}

bool Outline::Find(const Test& test, bool forward, size_t skip) {
  const size_t size = items_.size();
  for (size_t step = skip; step < size + skip; ++step) {
    const size_t index = (forward ? cursor_ + step : cursor_ + size - step) % size;
    if (!test(items_[index])) continue;
    cursor_moved_ = true;
    Reveal(cursor_ = index);
    return true;
  }
  return false;
}

std::span<const size_t> Outline::Window(size_t height) {
  if (height == 0) return {};
  const size_t row = CursorRow();
  const size_t shown = std::min(height, visible_.size());
  top_ = std::min({top_, row, visible_.size() - shown});
  if (row >= top_ + height) top_ = row + 1 - height;
  return std::span(visible_).subspan(top_, shown);
}

void Outline::SetOpen(size_t index, bool open) {
  chosen_open_[items_[index].key] = items_[index].open = open;
  cursor_moved_ = true;
}

// An outermost item is its own parent.
size_t Outline::ParentOf(size_t index) const {
  if (items_[index].depth == 0) return index;
  size_t parent = index;
  while (items_[parent].depth >= items_[index].depth) --parent;
  return parent;
}

void Outline::Reveal(size_t index) {
  while (index < items_.size() && items_[index].depth > 0) SetOpen(index = ParentOf(index), true);
  ListVisible();
}

void Outline::ListVisible() {
  visible_.clear();
  uint32_t deepest = 0;
  for (size_t index = 0; index < items_.size(); ++index) {
    const Item& item = items_[index];
    if (item.depth > deepest) continue;
    visible_.push_back(index);
    deepest = item.depth + (item.open ? 1 : 0);
  }
}

size_t Outline::CursorRow() const {
  return std::ranges::lower_bound(visible_, cursor_) - visible_.begin();
}

}  // namespace bg
