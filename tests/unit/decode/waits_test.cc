#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/paths.h"
#include "userspace/decode/waits/stretch_finder.h"
#include "userspace/decode/waits/wait_chains.h"

namespace bg {
namespace {

using namespace std::chrono_literals;
using enum ThreadState;
using testing::ElementsAre;

struct SiteCase {
  const char* path;
  WaitClass wait_class;
  uint64_t count;
  bool is_for_work;
};

// One thread goes round all the sites.
void ExpectRoles(const std::vector<SiteCase>& cases) {
  Catalog catalog;
  WaitSites sites(catalog);
  for (const SiteCase& each : cases)
    sites.Count(sites.Intern(PathOf(catalog, each.path), each.wait_class, kScriptStart),
                each.count);
  for (WaitSiteId a = 0; a < cases.size(); ++a) {
    for (WaitSiteId b = 0; b < cases.size(); ++b) sites.NoteOrder(a, b);
  }
  for (WaitSiteId id = 0; id < cases.size(); ++id)
    EXPECT_EQ(sites.IsForWork(id), cases[id].is_for_work) << cases[id].path;
}

TEST(WaitSites, AnEventLoopThatAlsoWaitsForRowLocks) {
  ExpectRoles({{"main loop get fill read wait sys_epoll_wait", WaitClass::kReadiness, 6, true},
               {"main loop get fill read sys_recvfrom", WaitClass::kClient, 3, true},
               {"main loop query run update heap lock sleep latch wait sys_epoll_wait",
                WaitClass::kReadiness, 3, false}});
}

TEST(WaitSites, AWorkerWithLocksRepliesAndSleepsInItsWork) {
  ExpectRoles({{"work pop pthread_cond_wait sys_futex", WaitClass::kQueue, 1000, true},
               {"work pthread_mutex_lock sys_futex", WaitClass::kQueue, 5000, false},
               {"work handle query sys_read", WaitClass::kServer, 20000, false},
               {"work handle result pthread_cond_wait sys_futex", WaitClass::kQueue, 1000, false},
               {"work handle pthread_cond_wait sys_futex", WaitClass::kQueue, 5, false},
               {"work sys_nanosleep", WaitClass::kTimer, 5, false}});
}

TEST(WaitSites, ALoopThatOnlySleepsOrFetchesWaitsForWorkThere) {
  ExpectRoles({{"main sys_nanosleep", WaitClass::kTimer, 500, true},
               {"main tick retry sys_nanosleep", WaitClass::kTimer, 500, false},
               {"main tick pthread_cond_wait sys_futex", WaitClass::kQueue, 4, false}});
  ExpectRoles({{"main fetch receive sys_read", WaitClass::kServer, 500, true}});
}

TEST(WaitSites, AConnectionsLoopInsideAnAcceptingOne) {
  ExpectRoles({{"main sys_accept", WaitClass::kClient, 10, true},
               {"main serve a b c d e f sys_read", WaitClass::kClient, 100, true}});
}

TEST(WaitSites, TheLoopsOfTwoThreadsAreNotJudgedAgainstEachOther) {
  ExpectRoles({{"pthread_start syncer sys_nanosleep", WaitClass::kTimer, 500, true},
               {"pthread_start janitor sys_nanosleep", WaitClass::kTimer, 5, true}});
}

TEST(WaitSites, AWaitBeforeALoopIsNotItsAnchor) {
  Catalog catalog;
  WaitSites sites(catalog);
  const WaitSiteId start = sites.Intern(PathOf(catalog, "pool sys_futex"), WaitClass::kQueue, {});
  const WaitSiteId loop =
      sites.Intern(PathOf(catalog, "pool a b c d pop sys_futex"), WaitClass::kQueue, {});
  sites.Count(start, 64);
  sites.Count(loop, 100);
  sites.NoteOrder(start, loop);
  EXPECT_TRUE(sites.IsForWork(loop));
}

class Stretches : public testing::Test, public EventSink {
 protected:
  void OnEnter(const Enter& enter) override { start = enter.time; }
  void OnExit(const Exit& exit) override {
    told.push_back(FormatDuration(start - kScriptStart) + " for " +
                   FormatDuration(exit.time - start) +
                   (exit.ending == Ending::kUnfinished ? ", unfinished" : ""));
  }
  void OnOrdinaryCalls(const OrdinaryCalls& calls) override { ordinary += calls.count; }

  void WaitAt(WaitSiteId site, double from, double until, Wait wait = {}) {
    sites.Count(site, 1);
    if (last) sites.NoteOrder(*last, site);
    last = wait.site = site;
    wait.began = AtMs(from);
    wait.ended = AtMs(until);
    finder.Add({1, 7}, wait, *this);
  }

  Catalog catalog;
  WaitSites sites{catalog};
  StretchFinder finder{sites, 20ms};
  const WaitSiteId pop =
      sites.Intern(PathOf(catalog, "work pop sys_futex"), WaitClass::kQueue, kScriptStart);
  const WaitSiteId sleep = sites.Intern(PathOf(catalog, "work handle retry sys_nanosleep"),
                                        WaitClass::kTimer, kScriptStart);
  std::optional<WaitSiteId> last;
  Timestamp start;
  std::vector<std::string> told;
  uint64_t ordinary = 0;
};

TEST_F(Stretches, TheFirstSlowRequestIsFoundOnceItsSitesAreKnown) {
  WaitAt(pop, 0, 1);
  WaitAt(sleep, 2, 42);
  WaitAt(pop, 43, 50);
  WaitAt(pop, 51, 60);
  EXPECT_THAT(told, ElementsAre());
  finder.Resume(AtMs(600), *this);
  EXPECT_THAT(told, ElementsAre("1.000 ms for 42.000 ms"));
}

TEST_F(Stretches, ThoseThatOnlyBpfCountedMoveTheStart) {
  WaitAt(pop, 0, 1);
  WaitAt(pop, 900, 901, {.busy_since = AtMs(870), .short_stretches = 300, .short_time = 30ms});
  finder.Add({1, 7}, {.began = AtMs(1000), .ended = AtMs(1000), .ending = Ending::kUnfinished},
             *this);
  finder.Finish(*this);
  EXPECT_THAT(told,
              ElementsAre("870.000 ms for 30.000 ms", "901.000 ms for 99.000 ms, unfinished"));
  EXPECT_EQ(ordinary, 300);
}

TEST_F(Stretches, NoneIsInventedAcrossALoss) {
  WaitAt(pop, 0, 1);
  WaitAt(pop, 900, 901, {.is_after_loss = true});
  finder.Finish(*this);
  EXPECT_THAT(told, ElementsAre());
}

class Chains : public testing::Test {
 protected:
  std::vector<std::string> Add(Pid tid, double from, double until, ThreadState state,
                               const std::string& path, Pid waker = 0) {
    Activity activity = ActivityOf(catalog, tid, from, until, state, path, waker);
    chains.Add(activity, activity.end);
    std::vector<std::string> links;
    for (const Waker& link : activity.chain)
      links.push_back(link.thread.name + ": " + WordsOf(catalog, link.meanwhile.path));
    return links;
  }

  const std::string lock = "get pthread_mutex_lock sys_futex";
  Catalog catalog;
  WaitChains chains{catalog};
};

TEST_F(Chains, AWaiterThatCameLaterIsNotBlamedForItsIdleness) {
  Add(2, 0, 30, kIdle, "pop sys_futex");
  Add(1, 0, 40, kRunning, "rebuild");
  Add(2, 31, 40, kBlocked, lock, 1);
  EXPECT_THAT(Add(3, 2, 40.1, kBlocked, lock, 2), ElementsAre("t2: " + lock, "t1: rebuild"));
}

TEST_F(Chains, AHolderThatWaitedOnlyBrieflyIsTheEnd) {
  Add(2, 0, 30, kIdle, "client sys_epoll_wait");
  Add(1, 0, 33, kRunning, "flush");
  Add(2, 31, 33, kBlocked, "commit sys_semop", 1);
  EXPECT_THAT(Add(3, 2, 34, kBlocked, "row sys_epoll_wait", 2),
              ElementsAre("t2: client sys_epoll_wait"));
}

TEST_F(Chains, AHolderThatLackedACpuKeepsItsPath) {
  Add(1, 0, 10, kRunning, "rebuild");
  Add(1, 10, 39, kRunnable, "");
  EXPECT_THAT(Add(2, 0, 40, kBlocked, lock, 1), ElementsAre("t1: rebuild"));
}

TEST_F(Chains, ALongQueueKeepsItsFirstLinksAndItsLast) {
  Add(1, 0, 40, kBlocked, "save sys_fsync");
  std::vector<std::string> links;
  for (Pid tid = 2; tid < 50; ++tid) links = Add(tid, 1, 40 + tid * 0.01, kBlocked, lock, tid - 1);
  ASSERT_EQ(links.size(), kUnbrokenLinks + 1);
  EXPECT_EQ(links.front(), "t48: " + lock);
  EXPECT_EQ(links.back(), "t1: save sys_fsync");
}

}  // namespace
}  // namespace bg
