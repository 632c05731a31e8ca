#include "userspace/base/output_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "userspace/base/file.h"

namespace bg {
namespace {

namespace fs = std::filesystem;

class OutputFileTest : public testing::Test {
 protected:
  void SetUp() override {
    folder_ = testing::TempDir() + "output-file-XXXXXX";
    ASSERT_NE(::mkdtemp(folder_.data()), nullptr);
    path = folder_ + "/out";
    other = folder_ + "/other";
    std::ofstream(other) << "precious";
  }
  void TearDown() override { fs::remove_all(folder_); }

  std::unique_ptr<OutputFile> Written(const std::string& text) const {
    auto file = OutputFile::Create(path, OutputFile::Kind::kRecording).value();
    file->output().Write(text);
    return file;
  }
  auto FileCount() const { return std::distance(fs::directory_iterator(folder_), {}); }

  std::string path;
  std::string other;

 private:
  std::string folder_;
};

TEST_F(OutputFileTest, ARecordingIsPrivateEvenOverAPublicFile) {
  std::ofstream(path) << "earlier";
  fs::permissions(path, fs::perms::all);
  const mode_t mask = ::umask(0);
  EXPECT_TRUE(Written("new")->Publish());
  ::umask(mask);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(ReadFile(path), "new");
  EXPECT_EQ(ReadFile(path + ".old"), "earlier");
}

TEST_F(OutputFileTest, ASymbolicLinkIsRefused) {
  for (const std::string& target : {other, other + "-missing"}) {
    fs::create_symlink(target, path);
    const auto file = OutputFile::Create(path, OutputFile::Kind::kExport);
    ASSERT_FALSE(file);
    EXPECT_THAT(file.error().message, testing::HasSubstr("symbolic link"));
    fs::remove(path);
  }
  EXPECT_EQ(FileCount(), 1);
  EXPECT_EQ(ReadFile(other), "precious");
}

TEST_F(OutputFileTest, LinksPlantedLaterAreNotFollowed) {
  const auto file = Written("new");
  fs::create_hard_link(other, path);
  fs::create_symlink(other, path + ".old");
  EXPECT_TRUE(file->Publish());
  EXPECT_EQ(ReadFile(path), "new");
  EXPECT_EQ(ReadFile(other), "precious");
}

TEST_F(OutputFileTest, AFailedRunLeavesTheEarlierRecording) {
  std::ofstream(path) << "earlier";
  Written("never published");
  EXPECT_EQ(ReadFile(path), "earlier");
  EXPECT_EQ(FileCount(), 2);
}

TEST_F(OutputFileTest, AFullDiskIsReported) {
  path = "/dev/full";
  const Status status = Written("x")->Publish();
  ASSERT_FALSE(status);
  EXPECT_EQ(status.error().code, ENOSPC);
}

}  // namespace
}  // namespace bg
