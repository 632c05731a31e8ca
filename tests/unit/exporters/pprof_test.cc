// What pprof itself makes of the export is in tests/live.
#include "exporters/pprof.h"

#include <gtest/gtest.h>
#include <zlib.h>

#include <protozero/pbf_reader.hpp>

#include "userspace/analysis/aggregation/aggregator.h"

namespace bg {
namespace {

std::string Gunzipped(std::string packed) {
  std::string plain(1 << 16, '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size()),
                  .next_out = reinterpret_cast<Bytef*>(plain.data()),
                  .avail_out = static_cast<uInt>(plain.size())};
  EXPECT_EQ(inflateInit2(&stream, 15 + 16), Z_OK);
  EXPECT_EQ(inflate(&stream, Z_FINISH), Z_STREAM_END);
  plain.resize(stream.total_out);
  inflateEnd(&stream);
  return plain;
}

uint64_t ExportedSamples(const Profile& profile) {
  constexpr uint32_t kSampleField = 2;
  constexpr uint32_t kValueField = 2;
  Output output;
  WritePprof(profile, output);
  const std::string bytes = Gunzipped(output.text());
  uint64_t samples = 0;
  for (protozero::pbf_reader message(bytes); message.next(kSampleField);) {
    protozero::pbf_reader sample = message.get_message();
    if (sample.next(kValueField)) samples += sample.get_packed_uint64().front();
  }
  return samples;
}

TEST(Pprof, CountsTheSamplesWhoseStacksFoundNoRoom) {
  constexpr Duration kPeriod = std::chrono::milliseconds(1);
  Catalog catalog;
  Aggregator aggregator(catalog);
  aggregator.OnBegin({.sample_period = kPeriod});
  aggregator.OnTrack(0, {});
  for (uint32_t line = 1; line <= 10; ++line) {
    const SampledFrame frame{catalog.InternMarker("f"), line};
    aggregator.OnSample({.frames = {&frame, 1}, .span = kPeriod});
  }
  Profile profile = aggregator.Snapshot();
  EXPECT_EQ(ExportedSamples(profile), 10U);
  profile.sampled_stacks.resize(4);
  EXPECT_EQ(ExportedSamples(profile), 10U);
}

}  // namespace
}  // namespace bg
