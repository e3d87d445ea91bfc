#include <fcntl.h>
#include <sys/stat.h>

#include "formats/mapped_file.h"
#include "formats/tests/scratch_folder.h"

namespace tenon::formats {
namespace {

namespace fs = std::filesystem;
using Files = ScratchFolder;

std::string contents(const std::string& path) {
  return std::string(MappedFile::open(path)->bytes());
}

TEST_F(Files, ThatCannotBeMappedAreNamedWithTheCause) {
  mkfifo(path("pipe").c_str(), 0600);
  EXPECT_REFUSAL(MappedFile::open(path("absent")), "absent\": No such file");
  EXPECT_REFUSAL(MappedFile::open(path("")), "is a folder");
  EXPECT_REFUSAL(MappedFile::open(path("pipe")), "is a pipe");
  EXPECT_REFUSAL(MappedFile::open(file_with("")), "is empty");
  EXPECT_REFUSAL(MappedFile::open(file_with("version https://git-lfs.github.com/spec/v1\r\noid")),
                 "Git LFS pointer");
}

TEST_F(Files, StayMappedWhenReplaced) {
  const std::string original(100000, 'a');
  const auto file = MappedFile::open(file_with(original));
  file_with("new");
  EXPECT_TRUE(file->bytes() == original);
}

TEST_F(Files, AppearOnlyOnCommit) {
  AtomicFile file(file_with("old"));
  file.write("now");
  file.seek(1);
  file.write("e");
  EXPECT_EQ(contents(path("file")), "old");
  file.commit();
  EXPECT_EQ(contents(path("file")), "new");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Files, AreUntouchedByAFailedWrite) {
  const auto overfill = [&] {
    const FileSizeLimit limit(10);
    file_with(std::string(100, 'x'));
  };
  file_with("old");
  EXPECT_REFUSAL(overfill(), "file\": File too large");
  EXPECT_REFUSAL(file_with("", "absent/file"), "its folder does not exist");
  EXPECT_REFUSAL(file_with("", ""), "Is a directory");
  EXPECT_EQ(contents(path("file")), "old");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Files, KeepTheirPermissionsAndLinksWhenReplaced) {
  fs::permissions(file_with("old"), fs::perms::owner_all);
  fs::create_symlink("file", path("link"));
  file_with("new", "link");
  EXPECT_EQ(contents(path("file")), "new");
  EXPECT_EQ(fs::status(path("file")).permissions(), fs::perms::owner_all);
}

TEST_F(Files, ThatArePipesAreWrittenAndNotReplaced) {
  mkfifo(path("pipe").c_str(), 0600);
  const int reader = open(path("pipe").c_str(), O_RDONLY | O_NONBLOCK);
  file_with("abc", "pipe");
  char received[4] = {};
  EXPECT_EQ(read(reader, received, 3), 3);
  EXPECT_STREQ(received, "abc");
  close(reader);
}

}  // namespace
}  // namespace tenon::formats
