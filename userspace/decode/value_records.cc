#include "userspace/decode/value_records.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace bg {
namespace {

static_assert(kLongestText + 2 <= BG_TEXT_ROOM);

constexpr Duration kWordCost(30);
constexpr Duration kTextCost(120);

// Which word of the kernel's pt_regs holds each register, by DWARF number.
constexpr std::array<uint8_t, BG_REGISTER_COUNT> kSavedAt = {10, 12, 11, 5, 13, 14, 4, 19, 9,
                                                             8,  7,  6,  3, 2,  1,  0, 16};

bg_source SourceOf(const WordPlace& place) {
  if (place.kind == WordPlace::Kind::kStack) return {place.number, BG_ON_STACK};
  return {0, kSavedAt.at(place.number)};
}

uint8_t TextKindOf(Fetch::Text text) {
  if (text == Fetch::Text::kNone) return BG_NO_TEXT;
  if (text == Fetch::Text::kTerminated) return BG_TEXT_TERMINATED;
  return text == Fetch::Text::kCounted ? BG_TEXT_COUNTED : BG_TEXT_DESCRIBED;
}

}  // namespace

bg_fetch_list EncodeFetches(std::span<const Fetch> fetches) {
  bg_fetch_list list{};
  for (const Fetch& fetch : fetches.first(std::min<size_t>(fetches.size(), BG_MAX_FETCHES))) {
    const bg_source word = fetch.moment == Fetch::Moment::kReturnAddress
                               ? bg_source{-fetch.place.number, kSavedAt.back()}
                               : SourceOf(fetch.place);
    list.fetches[list.count++] = {word, SourceOf(fetch.length), static_cast<uint16_t>(list.size),
                                  TextKindOf(fetch.text), fetch.addend};
    list.size += sizeof(bg_reading) + (fetch.text != Fetch::Text::kNone ? BG_TEXT_ROOM : 0);
  }
  return list;
}

void DecodeReadings(Bytes bytes, std::vector<Reading>& readings) {
  for (bg_reading raw{}; (raw.flags & BG_LAST_READING) == 0 && bytes.size() >= sizeof raw;) {
    std::memcpy(&raw, bytes.data(), sizeof raw);
    bytes = bytes.subspan(sizeof raw);
    Reading& reading = readings.emplace_back(Reading{
        .has_word = (raw.flags & BG_HAS_WORD) != 0, .word = raw.word, .length = raw.length});
    if ((raw.flags & BG_TEXT_FOLLOWS) == 0 || bytes.size() < BG_TEXT_ROOM) continue;
    reading.has_text = (raw.flags & BG_HAS_TEXT) != 0;
    reading.text = {reinterpret_cast<const char*>(bytes.data()),
                    reading.has_text ? std::min<size_t>(raw.length, BG_TEXT_ROOM) : 0};
    bytes = bytes.subspan(BG_TEXT_ROOM);
  }
}

Duration CostOfFetches(std::span<const Fetch> fetches) {
  Duration cost{};
  for (const Fetch& fetch : fetches)
    cost += fetch.text == Fetch::Text::kNone ? kWordCost : kTextCost;
  return cost;
}

}  // namespace bg
