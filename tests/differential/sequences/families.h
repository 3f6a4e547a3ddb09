// The families of steps, and what they need from one another.
#pragma once

#include <signal.h>

#include "differential/sequences/sequence.h"

namespace simverbs::sequences {

Family TcpFamily();
Family UdpFamily();
Family UnixFamily();
Family DescriptorFamily();
Family ForkFamily();
Family WaitFamily();
Family TimerFamily();
Family SignalFamily();
Family FutexFamily();

void Read(Sequence& sequence, const Descriptor& source);
// The text that this step sends, or nothing if the sequence has sent all that it may.
std::optional<std::string> NextMessage(Sequence& sequence);
// A random set of the signals that the steps use, and its description.
std::pair<sigset_t, std::string> ChooseSignals(Sequence& sequence);
std::string DescribeSignal(int signal, int code, int value);

// These follow every step.
void LogHandledSignals(Sequence& sequence);
void LogChangesOfReadiness(Sequence& sequence);

// These put the process in the state in which every sequence begins.
void ResetTimers();
void ResetSignals();
void ResetFutexes();

}  // namespace simverbs::sequences
