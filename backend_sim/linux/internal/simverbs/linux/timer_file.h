// A timerfd.
#pragma once

#include <cstdint>

#include "simverbs/linux/clock.h"
#include "simverbs/linux/file.h"

namespace simverbs::linux_model {

class TimerFile final : public File {
 public:
  struct Setting {
    bool operator==(const Setting&) const = default;

    Duration value{};  // Until it next expires; 0 if it is not armed.
    Duration period{};
  };

  // `reading_at_start` is what its clock showed at time 0. `clock` must outlive it.
  TimerFile(Clock& clock, Duration reading_at_start)
      : clock_(clock), reading_at_start_(reading_at_start) {}
  ~TimerFile() override { clock_.Cancel(expiry_); }

  Events Poll() const override;
  Setting Get() const;
  // If `is_absolute`, the value is a reading of the clock. Neither time may be negative.
  void Set(Setting setting, bool is_absolute);
  // How often it has expired since the last read; or -EAGAIN.
  Result Read();

 private:
  int64_t Expirations() const;
  // The first expiry that is still to come.
  Time NextExpiry() const;
  void Arm(Time due);

  Clock& clock_;
  const Duration reading_at_start_;
  // The first expiry that has not been read. Later ones need no event, so a periodic timer that
  // nobody reads does not keep a run busy.
  Time due_ = kNever;
  Duration period_{};
  Clock::EventId expiry_{};
};

}  // namespace simverbs::linux_model
