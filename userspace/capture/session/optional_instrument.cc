#include "userspace/capture/session/optional_instrument.h"

namespace bg {
namespace {

class OptionalInstrument final : public Instrument {
 public:
  explicit OptionalInstrument(std::unique_ptr<Instrument> inner) : inner_(std::move(inner)) {}

  Status Load(const SessionParts& parts, Run& run) override {
    mailbox_ = &parts.mailbox;
    Run with_it = run;
    if (Succeeded(inner_->Load(parts, with_it))) run = with_it;
    return {};
  }
  Status OnProcess(const ProcessChange& change) override {
    if (works_) (void)inner_->OnProcess(change);
    return {};
  }
  Status Start() override {
    if (works_ && !Succeeded(inner_->Start())) inner_->Stop();
    return {};
  }
  Timestamp OnTick() override { return works_ ? inner_->OnTick() : Timestamp::max(); }
  void Stop() override {
    if (works_) inner_->Stop();
  }
  bool Reads(uint8_t kind) const override { return works_ && inner_->Reads(kind); }
  void Read(const bg_head& head, Bytes record, HitSink& sink) override {
    inner_->Read(head, record, sink);
  }
  void Drain(EventSink& sink, bool is_last) override {
    if (works_) inner_->Drain(sink, is_last);
  }

 private:
  bool Succeeded(const Status& status) {
    if (!status) mailbox_->PostNotice(Anomaly::kFeatureMissing, status.error().message);
    return works_ = status.has_value();
  }

  const std::unique_ptr<Instrument> inner_;
  Mailbox* mailbox_ = nullptr;
  bool works_ = false;
};

}  // namespace

std::unique_ptr<Instrument> MakeOptional(std::unique_ptr<Instrument> instrument) {
  return std::make_unique<OptionalInstrument>(std::move(instrument));
}

}  // namespace bg
