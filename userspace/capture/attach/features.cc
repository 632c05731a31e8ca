#include "userspace/capture/attach/features.h"

#include <bpf/bpf.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include <array>

#include "userspace/base/file.h"
#include "userspace/base/unique_fd.h"
#include "userspace/capture/attach/uprobe_multi.h"
#include "userspace/capture/maps/bpf_object.h"

namespace bg {
namespace {

// Why a link on a folder is refused. A kernel that has this type of link objects to the folder.
int ErrorOfLink(int attach_type, Pid pid) {
  const UniqueFd program = LoadEmptyProgram(attach_type);
  if (!program) return errno;
  const std::array<uint64_t, 1> zero{};
  const Result<UniqueFd> link =
      CreateUprobeMultiLink(program.get(), attach_type, "/", zero, zero, false, pid);
  return link ? 0 : link.error().code;
}

}  // namespace

UniqueFd LoadEmptyProgram(int attach_type) {
  const std::array<bpf_insn, 2> code{
      {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}}};
  bpf_prog_load_opts options{.sz = sizeof options};
  options.expected_attach_type = static_cast<bpf_attach_type>(attach_type);
  return UniqueFd(
      bpf_prog_load(BPF_PROG_TYPE_KPROBE, nullptr, "GPL", code.data(), code.size(), &options));
}

Status CheckPrivileges() {
  QuietenLibbpf();
  if (LoadEmptyProgram(0)) return {};
  if (errno != EPERM && errno != EACCES) {
    return FailSystem(errno, "this kernel cannot run BPF tracing programs",
                      "use a kernel built with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS");
  }
  return Fail(
      "not allowed to load BPF programs, which takes root, or CAP_BPF and CAP_PERFMON",
      geteuid() != 0
          ? "run it with sudo"
          : "in a container, add those capabilities and CAP_SYS_PTRACE, or use --privileged");
}

Status CheckOthersProcesses() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  syscall(SYS_capget, &header, sets.data());
  if ((sets[0].effective & CAP_TO_MASK(CAP_SYS_PTRACE)) != 0) return {};
  return Fail("only our own user's processes can be traced",
              "grant CAP_SYS_PTRACE to see the others");
}

Status CheckBtf() {
  if (access("/sys/kernel/btf/vmlinux", R_OK) == 0) return {};
  return Fail("the kernel does not describe its types: /sys/kernel/btf/vmlinux is missing",
              "use a kernel built with CONFIG_DEBUG_INFO_BTF; in a container, mount sysfs on /sys");
}

Status CheckProc() {
  if (ReadLink("/proc/self").value_or("") == std::to_string(getpid())) return {};
  return Fail("/proc is not that of our PID namespace", "mount it: `mount -t proc proc /proc`");
}

// A kernel whose filter is right objects to the negative pid, which earlier ones look up.
Status CheckUprobeMulti() {
  if (ErrorOfLink(kUprobeMultiAttachType, 0) != EBADF)
    return Fail("this kernel has no uprobe_multi links");
  if (ErrorOfLink(kUprobeMultiAttachType, -1) != EINVAL)
    return Fail("this kernel's uprobe_multi links follow only one thread");
  return {};
}

Status CheckUprobeSessions() {
  if (CheckUprobeMulti() && ErrorOfLink(kUprobeSessionAttachType, 0) == EBADF) return {};
  return Fail("this kernel has no uprobe sessions, so other probes see every exit");
}

Status CheckEssentials() {
  BG_TRY(CheckPrivileges());
  BG_TRY(CheckBtf());
  return CheckProc();
}

}  // namespace bg
