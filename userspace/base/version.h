#pragma once

#include <string_view>

namespace bg {

std::string_view Version();

}  // namespace bg
