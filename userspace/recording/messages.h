// The parts of a block that are protocol buffers, so that a later version can add fields.
#pragma once

#include <string>
#include <string_view>

namespace bg::recording {

// For the types that messages.cc lists. Text and lists are cut to the format's limits.
template <typename Message>
std::string Encode(const Message& message);

// False if the bytes are malformed, or a field is out of its range.
template <typename Message>
[[nodiscard]] bool Decode(std::string_view bytes, Message& message);

}  // namespace bg::recording
