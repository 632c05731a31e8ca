// The files of exporters/assets that both the SVG and the HTML report embed.
#pragma once

#include <string_view>

namespace bg {

inline constexpr std::string_view kFlameStyles =
#include "exporters/assets/flame.css.inc"
    ;

inline constexpr std::string_view kFlameScripts =
#include "exporters/assets/common.js.inc"
// After common.js, which turns on strict mode.
#include "exporters/assets/address.js.inc"
#include "exporters/assets/flame.js.inc"
#include "exporters/assets/search.js.inc"
    ;

}  // namespace bg
