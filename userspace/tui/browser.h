// All that `tui` does, apart from the terminal itself.
#pragma once

#include <array>

#include "userspace/model/profile.h"
#include "userspace/tui/columns.h"
#include "userspace/tui/outline.h"
#include "userspace/tui/screen.h"
#include "userspace/tui/slowest_calls.h"

namespace bg {

class Browser {
 public:
  Browser(const Catalog& catalog, const SlowestCalls& slowest)
      : catalog_(catalog), slowest_(slowest) {}

  // Before anything else, and again whenever a live run has more. The view stays as it is.
  void Show(Profile profile, bool is_live);
  // Returns false when the user has asked to leave.
  bool OnKey(int key);
  // Exactly `size.rows` lines.
  std::vector<ScreenLine> Render(ScreenSize size);

  bool paused() const { return paused_; }

 private:
  enum View : uint8_t { kGraph, kFunctions, kInfo, kCall, kHelp, kViews };

  struct Pane {
    Outline outline;
    std::vector<FigureColumn> columns;
    size_t sorted_by = 0;  // A column, or one past them for the name.
    bool reversed = false;
    size_t first_line = 0;  // Of a view that is text.
  };

  // In browser.cc.
  void ListPaths();
  void ListFunctions();
  template <typename Figures>
  void Sort(const Pane& pane, std::vector<uint32_t>& ids, Figures figures) const;
  void Resort(size_t columns_on, bool reverse);
  void OpenSlowestCall();
  void ShowInGraph();
  void OnSearchKey(int key);
  void Search(bool forward, size_t skip);
  const Function& FunctionInView(FunctionId id) const;
  bool Matches(FunctionId function) const;
  void Move(int64_t rows);
  void OnOutlineKey(int key);
  bool shows_text() const { return view_ == kInfo || view_ == kHelp; }

  // In browser_render.cc.
  ScreenLine TitleLine() const;
  ScreenLine FooterLine() const;
  std::vector<std::string> InfoText() const;
  void RenderText(const std::vector<std::string>& text, ScreenSize size,
                  std::vector<ScreenLine>& lines);
  void RenderFigures(ScreenSize size, std::vector<ScreenLine>& lines);
  void RenderCall(ScreenSize size, std::vector<ScreenLine>& lines);
  void AppendName(size_t index, size_t room, ScreenLine& line) const;

  const Catalog& catalog_;
  const SlowestCalls& slowest_;
  Profile profile_;
  std::vector<std::string> caveats_;
  bool is_live_ = false;
  bool paused_ = false;
  View view_ = kGraph;
  View came_from_ = kGraph;
  std::array<Pane, kViews> panes_;
  CallTree call_;
  bool is_typing_ = false;
  std::string query_;
  std::string message_;  // Shown until the next key.
  size_t page_ = 1;
};

}  // namespace bg
