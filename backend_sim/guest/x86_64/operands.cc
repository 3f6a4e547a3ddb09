#include "x86_64/operands.h"

#include <asm/prctl.h>

#include <array>
#include <cstring>
#include <string_view>

#include "x86_64/kernel.h"

namespace simverbs::trap {
namespace {

using namespace std::string_view_literals;

// In the order in which instructions number them.
constexpr int kRegisters[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                              REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                              REG_R12, REG_R13, REG_R14, REG_R15};

constexpr uint8_t kExtendsBase = 1;
constexpr uint8_t kExtendsIndex = 2;

bool IsAmong(uint8_t byte, std::string_view bytes) {
  return bytes.find(static_cast<char>(byte)) != std::string_view::npos;
}

// Of the opcodes with one byte, those that name no memory, or only read it.
bool StoresNothing(uint8_t opcode) {
  if (opcode < 0x40) return opcode % 8 > 1 || opcode >= 0x38;
  return (opcode >= 0x50 && opcode < 0x80) || (opcode >= 0xb0 && opcode < 0xc0) ||
         IsAmong(opcode, "\x84\x85\x8a\x8b\x8d\x90\x98\x99\xa8\xa9\xc3\xc9\xe8\xe9\xeb"sv);
}

template <typename Number>
intptr_t Displacement(const uint8_t* at) {
  Number number = 0;
  std::memcpy(&number, at, sizeof number);
  return number;
}

// `at` is the ModRM byte, which the program has at `address`. 0 if that names a register.
uintptr_t Decode(const uint8_t* at, uintptr_t address, uint8_t extends, const greg_t* registers) {
  const int mode = at[0] >> 6;
  int base = at[0] & 7;
  if (mode == 3) return 0;
  // An immediate of up to 4 bytes may follow, which moves the operand by as much.
  if (mode == 0 && base == 5) return address + 5 + Displacement<int32_t>(at + 1);

  uintptr_t operand = 0;
  if (base == 4) {
    const uint8_t scaled = *++at;
    const int index = (scaled >> 3 & 7) + ((extends & kExtendsIndex) != 0 ? 8 : 0);
    if (index != 4) operand = static_cast<uintptr_t>(registers[kRegisters[index]]) << (scaled >> 6);
    base = scaled & 7;
    if (mode == 0 && base == 5) return operand + Displacement<int32_t>(at + 1);
  }
  operand += registers[kRegisters[base + ((extends & kExtendsBase) != 0 ? 8 : 0)]];
  if (mode == 1) operand += Displacement<int8_t>(at + 1);
  if (mode == 2) operand += Displacement<int32_t>(at + 1);
  return operand;
}

}  // namespace

std::optional<uintptr_t> NextOperand(const ucontext_t& context) {
  const greg_t* registers = context.uc_mcontext.gregs;
  const auto start = static_cast<uintptr_t>(registers[REG_RIP]);
  constexpr size_t kLongestInstruction = 15;
  std::array<uint8_t, 2 * kLongestInstruction> code{};
  ReadOwnMemory(start, code.data(), kLongestInstruction);

  const uint8_t* at = code.data();
  uintptr_t segment = 0;
  for (; IsAmong(*at, "\x26\x2e\x36\x3e\x64\x66\xf0\xf2\xf3"sv); ++at) {
    if (*at == 0x64) Kernel(SYS_arch_prctl, ARCH_GET_FS, &segment);
  }
  uint8_t extends = *at >> 4 == 4 ? *at++ : 0;
  const uint8_t opcode = *at++;
  // AVX-512, GS, short addresses, pushf and stores to a fixed address; and the system call.
  if (IsAmong(opcode, "\x62\x65\x67\x9c\xa2\xa3"sv) || (opcode == 0x0f && *at == 0x05))
    return std::nullopt;
  if (IsAmong(opcode, "\xa4\xa5\xaa\xab"sv)) return registers[REG_RDI];
  if (opcode == 0x0f) {
    if (*at >> 4 == 8) return 0;  // A conditional jump.
    at += *at == 0x38 || *at == 0x3a ? 2 : 1;
  } else if (opcode == 0xc4) {
    extends = static_cast<uint8_t>(~*at >> 5);
    at += 3;
  } else if (opcode == 0xc5) {
    at += 2;
  } else if (StoresNothing(opcode)) {
    return 0;
  }
  const uintptr_t operand = Decode(at, start + (at - code.data()), extends, registers);
  return operand != 0 || segment != 0 ? operand + segment : 0;
}

}  // namespace simverbs::trap
