#include "tenon/effects/journal.h"

#include <numeric>
#include <random>

#include "effects/tests/expect_error.h"
#include "effects/tests/host.h"

namespace tenon::effects {
namespace {

using Numbers = std::vector<int>;

class JournalTest : public testing::Test {
 protected:
  Host host;
  HostObject object{{{1, 10}, {2, 20}}, {5, 6, 7}};
  HostDict dict{&host, &object};
  HostList list{&host, &object};
  Journal journal;
};

TEST_F(JournalTest, HasOneProxyForEachIdentityAndAspect) {
  HostObject equal = object;
  EXPECT_EQ(journal.dict(dict), journal.dict(HostDict(dict)));
  EXPECT_EQ(journal.dict(dict), journal.globals(dict));
  EXPECT_NE(journal.dict(dict), journal.attributes(dict));
  EXPECT_NE(journal.dict(dict), journal.dict(HostDict{&host, &equal}));
  journal.field(object);
  EXPECT_ERROR(journal.field(object.entries), "already has a proxy of another type");
}

TEST_F(JournalTest, ReadsOnlyWhatIsAskedFor) {
  journal.dict(dict)->set(1, 11);
  journal.list(list)->append(8);
  EXPECT_EQ(journal.dict(dict)->get(1), 11);
  EXPECT_EQ(host.reads, 0);
  EXPECT_EQ(journal.dict(dict)->get(2), 20);
  EXPECT_EQ(host.reads, 1);
}

TEST_F(JournalTest, LogsEachEditAndNeverReusesAVersion) {
  const auto proxy = journal.list(list);
  EXPECT_EQ(proxy->version(), 0);
  proxy->set(0, 1);
  proxy->insert(1, 2);
  proxy->erase(3);
  const uint64_t version = proxy->version();
  const Checkpoint checkpoint = journal.checkpoint();
  proxy->append(9);
  const uint64_t abandoned = proxy->version();
  journal.restore(checkpoint);
  EXPECT_EQ(proxy->version(), version);
  proxy->permute({2, 0, 1});
  EXPECT_GT(proxy->version(), abandoned);
  std::vector<EditKind> operations;
  for (const auto& edit : proxy->log()) operations.push_back(edit.kind);
  EXPECT_EQ(operations,
            (std::vector{EditKind::kSet, EditKind::kInsert, EditKind::kErase, EditKind::kPermute}));
  EXPECT_EQ(proxy->items(), (Numbers{6, 1, 2}));
}

TEST_F(JournalTest, RefusesBadIndicesWithoutLoggingThem) {
  const auto proxy = journal.list(list);
  EXPECT_ERROR(proxy->get(3), "index 3 is out of range for a list of 3 items");
  EXPECT_ERROR(proxy->set(3, 0), "out of range");
  EXPECT_ERROR(proxy->insert(4, 0), "out of range");
  EXPECT_ERROR(proxy->erase(3), "out of range");
  EXPECT_ERROR(proxy->permute({0, 1, 1}), "each index once");
  EXPECT_ERROR(proxy->permute({0, 1, 2, 2}), "each index once");
  EXPECT_TRUE(journal.changed().empty());
}

TEST_F(JournalTest, ForgetsProxiesMadeSinceARestoredCheckpoint) {
  const auto older = journal.list(list);
  older->append(8);
  const Checkpoint checkpoint = journal.checkpoint();
  const auto newer = journal.dict(dict);
  newer->set(1, 11);
  journal.mark_as_new(&object);
  EXPECT_EQ(journal.changed_since(checkpoint), std::vector<std::shared_ptr<Proxy>>{newer});
  journal.restore(checkpoint);
  EXPECT_ERROR(newer->get(1), "forgotten");
  EXPECT_EQ(journal.changed(), std::vector<std::shared_ptr<Proxy>>{older});
  EXPECT_EQ(journal.dict(dict)->get(1), 10);
  const auto orphan = Journal().list(list);
  EXPECT_ERROR(orphan->append(1), "forgotten");
}

TEST_F(JournalTest, RefusesStaleAndForeignCheckpoints) {
  const Checkpoint outer = journal.checkpoint(), inner = journal.checkpoint();
  journal.restore(outer);
  EXPECT_ERROR(journal.restore(inner), "stale");
  EXPECT_ERROR(journal.changed_since(inner), "stale");
  EXPECT_ERROR(journal.restore(Journal().checkpoint()), "foreign");
  journal.commit();
  EXPECT_ERROR(journal.restore(outer), "stale");
}

TEST_F(JournalTest, PutsTrackedFieldsBackEachTime) {
  struct {
    int position = 1;
    std::string word = "one";
    bool done = false;
  } cursor;
  journal.track(cursor.position, cursor.word);
  cursor.position = 2;
  const Checkpoint checkpoint = journal.checkpoint();
  journal.track(cursor.done);
  for (int attempt = 0; attempt < 2; ++attempt) {
    cursor = {9, "nine", true};
    journal.restore(checkpoint);
    EXPECT_EQ(cursor.position, 2);
    EXPECT_EQ(cursor.word, "one");
    EXPECT_EQ(cursor.done, attempt == 1);  // The first restore also forgot it.
  }
}

TEST_F(JournalTest, SkipsObjectsMadeInsideTheTransaction) {
  Numbers scratch;
  journal.mark_as_new(&scratch);
  journal.list(scratch)->append(4);
  journal.list(list)->append(journal.list(scratch)->get(0));
  journal.commit();
  EXPECT_TRUE(scratch.empty());
  EXPECT_EQ(object.items, (Numbers{5, 6, 7, 4}));
}

TEST_F(JournalTest, CommitsAFieldThatSharesItsAddressWithANewObject) {
  std::pair<int, int> fresh;
  journal.mark_as_new(&fresh);
  journal.field(fresh.first)->set(1);
  journal.field(fresh.second)->set(2);
  journal.commit();
  EXPECT_EQ(fresh, std::pair(1, 2));
}

TEST_F(JournalTest, ServesStandardContainersWithTheirOwnIdeaOfEqualKeys) {
  const auto by_length = [](const std::string& a, const std::string& b) {
    return a.size() < b.size();
  };
  std::map<std::string, int, decltype(by_length)> ordered({{"a", 1}}, by_length);
  std::unordered_map<std::string, std::string> hashed = {{"a", "x"}};
  bool flag = false;
  journal.dict(ordered)->set("b", 2);
  EXPECT_EQ(journal.dict(ordered)->get("c"), 2);
  EXPECT_EQ(journal.dict(ordered)->keys(), std::vector<std::string>{"a"});
  journal.dict(hashed)->erase("a");
  journal.field(flag)->set(true);
  EXPECT_TRUE(journal.field(flag)->get() && !flag && hashed.size() == 1);
  journal.commit();
  EXPECT_TRUE(flag && hashed.empty() && ordered.at("a") == 2);
}

// Makes one random edit through the journal, and the same one directly to `model`.
void edit_both(std::mt19937& random, Journal& journal, Host& host, HostObject& object,
               HostObject& model) {
  const auto dict = journal.dict(HostDict{&host, &object});
  const auto list = journal.list(HostList{&host, &object});
  const HostDict model_dict{&host, &model};
  Numbers& items = model.items;
  const int key = random() % 5, value = random() % 1000;
  const size_t index = random() % (items.size() + 1);
  const unsigned choice = random() % 9;
  if (choice < 2) {
    dict->set(key, value);
    model_dict.set(key, value);
  } else if (choice < 4) {
    ASSERT_EQ(dict->erase(key), model_dict.get(key).has_value());
    if (model_dict.get(key)) model_dict.erase(key);
  } else if (choice == 4) {
    list->insert(index, value);
    items.insert(items.begin() + index, value);
  } else if (choice == 5 || index == items.size()) {
    list->append(value);
    items.push_back(value);
  } else if (choice == 6) {
    list->set(index, value);
    items[index] = value;
  } else if (choice == 7) {
    list->erase(index);
    items.erase(items.begin() + index);
  } else {
    std::vector<size_t> order(items.size());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin(), order.begin() + index, order.end());
    list->permute(order);
    std::rotate(items.begin(), items.begin() + index, items.end());
  }
}

HostObject seen_through(Journal& journal, Host& host, HostObject& object) {
  HostObject seen{{}, journal.list(HostList{&host, &object})->items()};
  const auto dict = journal.dict(HostDict{&host, &object});
  for (const int key : dict->keys()) seen.entries.emplace_back(key, dict->get(key).value());
  return seen;
}

// Fails the commit at each of its stores in turn, until it has no more.
void commit_despite_failures(Journal& journal, Host& host, const std::vector<HostObject>& objects) {
  const std::vector<HostObject> before(objects.begin(), objects.end());
  for (int store = 0;; ++store) {
    host.stores_until_failure = store;
    try {
      return journal.commit();
    } catch (const std::runtime_error&) {
      ASSERT_TRUE(objects == before) << "after a failure at store " << store;
    }
  }
}

TEST(Journal, AgreesWithDirectMutationOnRandomHistories) {
  const std::vector<HostObject> start = {
      {}, {{{0, 1}, {3, 2}, {1, 3}}, {4, 5, 6}}, {{{2, 7}}, {8}}};
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Host host;
    Journal journal;
    std::vector<HostObject> objects = start, model = start;
    std::vector<std::pair<Checkpoint, std::vector<HostObject>>> live;
    for (int step = 0; step < seed % 60; ++step) {
      const unsigned choice = random() % 10, target = random() % objects.size();
      const size_t chosen = live.empty() ? 0 : random() % live.size();
      if (choice < 6) {
        edit_both(random, journal, host, objects[target], model[target]);
      } else if (choice < 8 || live.empty()) {
        live.emplace_back(journal.checkpoint(), model);
      } else if (choice == 8) {
        journal.release(live[chosen].first);
        live.erase(live.begin() + chosen);
      } else {
        live.resize(chosen + 1);
        journal.restore(live.back().first);
        model = live.back().second;
      }
      ASSERT_TRUE(seen_through(journal, host, objects[target]) == model[target]);
    }
    ASSERT_TRUE(objects == start);
    commit_despite_failures(journal, host, objects);
    ASSERT_TRUE(objects == model);
    ASSERT_TRUE(journal.changed().empty());
  }
}

}  // namespace
}  // namespace tenon::effects
