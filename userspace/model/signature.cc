#include "userspace/model/signature.h"

namespace bg {

Fetch Fetch::For(const ValueSpec& spec, Moment moment, int32_t depth) {
  Fetch fetch{.moment = moment, .place = spec.place, .length = spec.length};
  if (spec.format == ValueFormat::kString) fetch.text = Text::kTerminated;
  if (spec.format == ValueFormat::kCountedString) fetch.text = Text::kCounted;
  if (spec.format == ValueFormat::kStdString) fetch.text = Text::kDescribed;
  for (WordPlace* each : {&fetch.place, &fetch.length}) {
    if (each->kind == WordPlace::Kind::kStack) each->number += depth;
  }
  return fetch;
}

}  // namespace bg
