// The controlling terminal as a full screen, through ncurses.
#pragma once

#include <cstdio>
#include <memory>
#include <optional>

#include "userspace/base/result.h"
#include "userspace/base/units.h"
#include "userspace/tui/screen.h"

struct screen;

namespace bg {

class Terminal {
 public:
  // Whether there is a terminal to open, for failing before any long work.
  static Status Check();
  static Result<std::unique_ptr<Terminal>> Open();
  Terminal(const Terminal&) = delete;
  // Leaves the terminal as it was found.
  ~Terminal();

  ScreenSize size() const;
  // `repaint` also wipes what other programs have written to the screen.
  void Draw(const std::vector<ScreenLine>& lines, bool repaint);
  // Waits up to `patience` for a key.
  std::optional<int> ReadKey(Duration patience);
  // Whether Ctrl-C was pressed, or the terminal has gone away.
  bool is_abandoned() const;

 private:
  Terminal(FILE* device, screen* curses, void (*earlier_on_interrupt)(int));

  FILE* device_;
  screen* curses_;
  bool has_colour_;
  void (*earlier_on_interrupt_)(int);
};

}  // namespace bg
