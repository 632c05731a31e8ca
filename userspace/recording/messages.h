// The parts of a block that are protocol buffers, so that a later version can add fields.
#pragma once

#include <string>
#include <string_view>

namespace bg::recording {

// For Run, Progress, Outcome, Module, FunctionEntry, Track, TrackEntry, Value, Notice and Muting.
// Text and lists are cut to the format's limits.
template <typename Message>
std::string Encode(const Message& message);

// False if the bytes are malformed, or a field is out of its range.
template <typename Message>
[[nodiscard]] bool Decode(std::string_view bytes, Message& message);

}  // namespace bg::recording
