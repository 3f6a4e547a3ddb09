#include "simverbs/linux/timer_file.h"

#include <poll.h>

#include <cerrno>

namespace simverbs::linux_model {

int64_t TimerFile::Expirations() const {
  if (clock_.now() < due_) return 0;
  return period_ == Duration::zero() ? 1 : 1 + (clock_.now() - due_) / period_;
}

Time TimerFile::NextExpiry() const {
  if (clock_.now() < due_) return due_;
  if (period_ == Duration::zero()) return kNever;
  return After(clock_.now(), period_ - (clock_.now() - due_) % period_);
}

Events TimerFile::Poll() const { return Expirations() != 0 ? POLLIN : 0; }

TimerFile::Setting TimerFile::Get() const {
  const Time next = NextExpiry();
  return {next == kNever ? Duration::zero() : next - clock_.now(), period_};
}

void TimerFile::Arm(Time due) {
  clock_.Cancel(expiry_);
  due_ = due;
  expiry_ = clock_.Schedule(due, [this] { Notify(POLLIN); });
  Notify(0);
}

void TimerFile::Set(Setting setting, bool is_absolute) {
  period_ = setting.period;
  if (setting.value == Duration::zero() || setting.value == kNever) return Arm(kNever);
  Arm(is_absolute ? setting.value - reading_at_start_ : After(clock_.now(), setting.value));
}

Result TimerFile::Read() {
  const int64_t count = Expirations();
  if (count == 0) return -EAGAIN;
  Arm(NextExpiry());
  return count;
}

}  // namespace simverbs::linux_model
