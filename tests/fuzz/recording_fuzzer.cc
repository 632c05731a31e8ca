// Reads a recording into the filters, the aggregator and the text views.
//
// Changed bytes would only ever test the checksums, so most mutations unpack a block, change its
// payload and pack it again. Every input is still a file that `bpftrace-graph replay -i` takes.
#include <random>

#include "exporters/graph_text.h"
#include "exporters/replay_text.h"
#include "exporters/report_text.h"
#include "tests/support/stream_rules.h"
#include "userspace/analysis/aggregation/aggregator.h"
#include "userspace/analysis/filters/filters.h"
#include "userspace/analysis/tee.h"
#include "userspace/recording/block.h"
#include "userspace/recording/reader.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::minstd_rand random(seed);
  if (random() % 8 == 0) return LLVMFuzzerMutate(data, size, max_size);
  bg::recording::BlockScanner scanner(
      bg::recording::MemorySource({reinterpret_cast<const char*>(data), size}));
  std::vector<std::string> payloads;
  while (const auto block = scanner.Next().value_or(std::nullopt)) {
    payloads.emplace_back(block->payload);
  }
  if (payloads.empty()) payloads.emplace_back();

  std::string& payload = payloads[random() % payloads.size()];
  // Most changes of length spoil the fields' own lengths, so most mutations keep it.
  const size_t old_size = payload.size();
  payload.resize(old_size + (old_size == 0 || random() % 4 == 0 ? 64 : 0));
  payload.resize(
      LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(payload.data()), old_size, payload.size()));

  static bg::recording::BlockPacker packer;
  std::string file;
  for (size_t i = 0; i < payloads.size(); ++i) file += packer.Pack(payloads[i], i);
  return file.copy(reinterpret_cast<char*>(data), max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace bg;
  static const Filters kFilters{.only = {NamePattern::Parse("load").value()},
                                .min_time = Duration(100),
                                .slower_than = Duration(1000),
                                .from = Moment{Duration(2000)}};
  Catalog catalog;
  Output output;
  StreamRules rules(catalog);
  StreamRules filtered_rules(catalog);
  const FilterChain chain(kFilters, catalog, filtered_rules);
  Aggregator aggregator(catalog);
  ReplayPrinter printer(catalog, {.show_time = true}, output);
  Tee checks(rules, chain.input());
  Tee views(aggregator, printer);
  Tee all(checks, views);
  const Status status = DecodeRecording({reinterpret_cast<const char*>(data), size}, catalog, all);
  BG_CHECK(rules.has_ended() == (status || rules.has_begun()));

  const Profile profile = aggregator.Snapshot();
  WriteGraph(profile, {}, output);
  WriteReport(profile, {}, output);
  for (const FunctionProfile& row : profile.functions) WriteLatency(profile, row, output);
  for (const std::string& caveat : Caveats(profile)) output.Write(caveat);
  BG_CHECK(output.text().find('\x1b') == std::string::npos);
  return 0;
}
