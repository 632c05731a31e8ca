#include "userspace/base/process_status.h"

#include <gtest/gtest.h>
#include <unistd.h>

namespace bg {
namespace {

TEST(ProcessStatusTest, AKeyMatchesOnlyTheWholeLabelOfALine) {
  const ProcessStatus status("Name:\tPid:\t1\nPPid:\t2\nPid:\t3\nSeccomp_filters:\t4\n");
  EXPECT_EQ(status.Field("Name"), "Pid:\t1");
  EXPECT_EQ(status.Number("Pid"), 3U);
  EXPECT_EQ(status.Field("Seccomp"), "");
  EXPECT_EQ(status.Number("Seccomp"), std::nullopt);
}

TEST(ProcessStatusTest, ANumberIsTheLastColumn) {
  const ProcessStatus status("State:\tS (sleeping)\nUid:\t1\t2\t3\t4294967294\n");
  EXPECT_EQ(status.Number("Uid"), 4294967294U);
  EXPECT_EQ(status.Number("State"), std::nullopt);
}

TEST(ProcessStatusTest, ReadsOurOwn) {
  EXPECT_EQ(ProcessStatus::Read("/proc/self").value().Number("NStgid"), getpid());
  EXPECT_FALSE(ProcessStatus::Read("/proc/self/absent"));
}

}  // namespace
}  // namespace bg
