#include <map>

#include "effects/tests/expect_error.h"
#include "effects/tests/host.h"
#include "tenon/effects/journal.h"

namespace tenon::effects {
namespace {

using Entries = std::vector<std::pair<int, int>>;

class CommitTest : public testing::Test {
 protected:
  Host host;
  HostObject object{{{1, 10}, {2, 20}, {3, 30}}, {5, 6, 7}};
  HostDict names{&host, &object};
  HostList list{&host, &object};
  Commit commit;
};

// A user's own restorer, which doubles a number.
class Doubler : public Restorer {
 public:
  Doubler(int& number, std::function<void(UndoLog&)> afterwards)
      : number_(number), afterwards_(std::move(afterwards)) {}

  void gather() override { doubled_ = 2 * number_; }
  void store(UndoLog& undo) override {
    undo.save(&number_, sizeof number_);
    number_ = doubled_;
    afterwards_(undo);
  }

 private:
  int& number_;
  std::function<void(UndoLog&)> afterwards_;
  int doubled_ = 0;
};

TEST_F(CommitTest, SwapsBecauseItGathersBeforeItStores) {
  int left = 1, right = 2;
  commit.add(set_restorer(names, 1, [&] { return *names.get(2); }));
  commit.add(set_restorer(names, 2, [&] { return *names.get(1); }));
  commit.add(delete_restorer(names, 3));
  commit.add(field_restorer(left, [&] { return right; }));
  commit.add(field_restorer(right, [&] { return left; }));
  commit.run();
  EXPECT_EQ(object.entries, (Entries{{1, 20}, {2, 10}}));
  EXPECT_EQ(std::pair(left, right), std::pair(2, 1));
  commit.run();
  EXPECT_EQ(object.entries, (Entries{{1, 10}, {2, 20}}));
}

TEST_F(CommitTest, ChangesNothingIfGatheringFails) {
  commit.add(delete_restorer(names, 1));
  commit.add(set_restorer(names, 2, []() -> int { throw Error("no value"); }));
  EXPECT_ERROR(commit.run(), "no value");
  EXPECT_EQ(object.entries.size(), 3);
}

TEST_F(CommitTest, TakesBackUsersRestorersWithTheOthers) {
  const HostObject before = object;
  int number = 4;
  commit.add(delete_restorer(names, 1));
  commit.add(std::make_unique<Doubler>(number, [](UndoLog&) { throw Error("halfway"); }));
  EXPECT_ERROR(commit.run(), "halfway");
  EXPECT_TRUE(object == before);
  EXPECT_EQ(number, 4);
}

TEST_F(CommitTest, SaysSoIfItCannotTakeBack) {
  int number = 4;
  commit.add(std::make_unique<Doubler>(number, [](UndoLog& undo) {
    undo.record([] { throw Error("stuck"); });
    throw Error("halfway");
  }));
  EXPECT_ERROR(commit.run(), "some of its changes remain: stuck");
}

TEST_F(CommitTest, ReplaysTracedChangesOnOtherObjectsWithRealValues) {
  Journal trace;
  trace.list(list)->append(/*the number of an output*/ 0);
  trace.attributes(names)->set(1, 1);
  const int outputs[] = {100, 200};
  const auto resolve = [&](int output) { return outputs[output]; };

  HostObject other{{}, {9}};
  commit.add(list_restorer(HostList{&host, &other}, trace.list(list)->changes(), resolve));
  commit.add(dict_restorer(HostDict{&host, &other}, trace.attributes(names)->changes(), resolve));
  commit.run();
  commit.run();
  EXPECT_TRUE(other == (HostObject{{{1, 200}}, {9, 100, 100}}));
}

// The copy that `copies_left` counts down to throws.
struct FragileKey {
  FragileKey() = default;
  FragileKey(const FragileKey&) {
    if (copies_left-- == 0) throw std::bad_alloc();
  }
  FragileKey& operator=(const FragileKey&) = default;
  auto operator<=>(const FragileKey&) const = default;

  static inline int copies_left = -1;
};

TEST_F(CommitTest, StoresNothingIfTheUndoCannotBeRecorded) {
  std::map<FragileKey, int> map{{{}, 1}};
  commit.add(set_restorer(MapAccess(map), {}, [] { return 2; }));
  for (int copies = 0; map.begin()->second == 1; ++copies) {
    FragileKey::copies_left = copies;
    try {
      commit.run();
    } catch (const std::bad_alloc&) {
      ASSERT_EQ(map.begin()->second, 1);
    }
  }
}

TEST_F(CommitTest, RefusesPositionalChangesForAListOfAnotherLength) {
  Journal journal;
  journal.list(list)->erase(0);
  object.items.pop_back();
  EXPECT_ERROR(journal.commit(), "a list of 3 items to one of 2");
}

}  // namespace
}  // namespace tenon::effects
