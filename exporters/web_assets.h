// The files of exporters/assets that both the SVG and the HTML report embed.
#pragma once

#include <string_view>

namespace bg {

inline constexpr std::string_view kFlameStyles =
#include "exporters/assets/flame.css.inc"
    ;

inline constexpr std::string_view kFlameScripts =
#include "exporters/assets/common.js.inc"
#include "exporters/assets/flame.js.inc"
    ;

}  // namespace bg
