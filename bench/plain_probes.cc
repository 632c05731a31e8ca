// plain_probes OBJECT PROGRAM [ARG...] < offsets
//
// The plain baseline: a uprobe and a uretprobe at each offset. They have no pid filter, so PROGRAM
// must be a private file.
#include <bpf/libbpf.h>
#include <spawn.h>
#include <sys/wait.h>

#include <iostream>
#include <iterator>
#include <vector>

#include "userspace/base/log.h"
#include "userspace/capture/attach/uprobe_multi.h"

int main(int argc, char** argv) {
  constexpr int kOwnFailure = 125;
  bpf_object* object = argc > 2 ? bpf_object__open(argv[1]) : nullptr;
  if (object == nullptr) return kOwnFailure;
  bpf_program* program = bpf_object__next_program(object, nullptr);
  bpf_program__set_expected_attach_type(program,
                                        static_cast<bpf_attach_type>(bg::kUprobeMultiAttachType));
  if (bpf_object__load(object) != 0) return kOwnFailure;

  const std::vector<uint64_t> offsets(std::istream_iterator<uint64_t>(std::cin), {});
  std::vector<bg::UniqueFd> links;
  for (const bool is_return : {false, true}) {
    auto link = bg::CreateUprobeMultiLink(bpf_program__fd(program), bg::kUprobeMultiAttachType,
                                          argv[2], offsets, offsets, is_return, 0);
    if (!link) {
      bg::LogError(link.error());
      return kOwnFailure;
    }
    links.push_back(std::move(*link));
  }
  pid_t child = 0;
  int status = 0;
  if (posix_spawn(&child, argv[2], nullptr, nullptr, argv + 2, environ) != 0) return kOwnFailure;
  return waitpid(child, &status, 0) == child && status == 0 ? 0 : 1;
}
