// Which arguments and results of a function are wanted, and how a probe gets at them.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace bg {

// Of one function, in each direction.
inline constexpr size_t kMostValues = 16;

// Where a word lies at the moment of a call, or of a return.
struct WordPlace {
  enum class Kind : uint8_t { kUnknown, kRegister, kStack };

  Kind kind = Kind::kUnknown;
  // A register's DWARF number, or how many bytes above the slot of the return address.
  int32_t number = 0;

  static WordPlace Register(int32_t number) { return {Kind::kRegister, number}; }
  static WordPlace Stack(int32_t offset) { return {Kind::kStack, offset}; }
  bool is_known() const { return kind != Kind::kUnknown; }
  auto operator<=>(const WordPlace&) const = default;
};

enum class ValueFormat : uint8_t {
  kPlain,  // Small numbers in decimal, others in hexadecimal.
  kSigned,
  kUnsigned,
  kHex,
  kPointer,
  kFunction,  // A pointer that is shown by name.
  kCharacter,
  kBoolean,
  kFloat,
  kString,         // The word points to bytes that end in a zero.
  kCountedString,  // The word points to bytes, and another counts them.
  kStdString,      // The word points to those two words.
  kAggregate,      // It is not read.
};

struct ValueSpec {
  std::string name;
  ValueFormat format = ValueFormat::kPlain;
  uint8_t bits = 64;
  WordPlace place;
  WordPlace length;  // For kCountedString.

  bool operator==(const ValueSpec&) const = default;
};

struct Signature {
  std::vector<ValueSpec> arguments;
  std::vector<ValueSpec> results;
};

// One thing that BPF reads at a site. A site has only those that it can vouch for, so a value
// whose fetch is missing is unknown.
struct Fetch {
  enum class Moment : uint8_t {
    kEntry,      // Of the function around the site.
    kNextEntry,  // Of the one that it calls or jumps to.
    kExit,
    kArrival,  // Just after a call has returned.
    // The address to which that call returned, which is `place.number` before the site.
    kReturnAddress,
    kGoEvent,  // See Site::go_event.
  };
  enum class Text : uint8_t { kNone, kTerminated, kCounted, kDescribed };

  Moment moment = Moment::kEntry;
  Text text = Text::kNone;
  // Here a place on the stack counts from the stack pointer.
  WordPlace place;
  WordPlace length;
  int8_t addend = 0;  // Added to the word before anything is read through it.

  // `depth` is how far above the stack pointer the return address lies.
  static Fetch For(const ValueSpec& spec, Moment moment, int32_t depth);
  auto operator<=>(const Fetch&) const = default;
};

// What came of a fetch.
struct Reading {
  bool has_word = false;
  bool has_text = false;
  uint64_t word = 0;
  uint32_t length = 0;    // Of counted text, even if that could not be read.
  std::string_view text;  // A few bytes more than kLongestText, if there are.
};

// Longer strings are cut.
inline constexpr size_t kLongestText = 127;

}  // namespace bg
