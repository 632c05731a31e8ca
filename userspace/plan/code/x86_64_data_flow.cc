#include <Zydis/Zydis.h>

#include <array>
#include <span>

#include "userspace/plan/code/data_flow.h"

namespace bg {
namespace {

// rax, rcx, rdx, rsi, rdi, and r8 to r11.
constexpr uint32_t kCallerSavedRegisters = 0x0fc7;

// Of the whole register that it is a part of. Nothing unless that is a general one.
std::optional<uint8_t> NumberOf(ZydisRegister part) {
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
  if (ZydisRegisterGetClass(whole) != ZYDIS_REGCLASS_GPR64) return std::nullopt;
  return ZydisRegisterGetId(whole);
}

std::optional<Operand> OperandOf(const ZydisDecodedOperand& operand, Address next_instruction) {
  if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) return Operand{.constant = operand.imm.value.u};
  if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) {
    const auto number = NumberOf(operand.reg.value);
    return number ? std::optional(Operand{.base = number}) : std::nullopt;
  }
  const ZydisDecodedOperandMem& memory = operand.mem;
  if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || memory.scale > 1 ||
      memory.segment == ZYDIS_REGISTER_FS || memory.segment == ZYDIS_REGISTER_GS) {
    return std::nullopt;
  }
  return Operand{NumberOf(memory.base), NumberOf(memory.index),
                 memory.disp.value + (memory.base == ZYDIS_REGISTER_RIP ? next_instruction : 0),
                 memory.type == ZYDIS_MEMOP_TYPE_MEM};
}

// The instruction is the start of the retpoline, or a call or a jump to it.
std::optional<Operand> RegisterOfRetpoline(const Binary& binary, const Instruction& instruction) {
  const Bytes bytes = binary.BytesAt(instruction.address);
  std::optional<Retpoline> retpoline = RetpolineAt(bytes);
  if (!retpoline) {
    const auto transfer = DecodeInstruction(bytes, instruction.address);
    if (transfer) retpoline = RetpolineAt(binary.BytesAt(transfer->target));
  }
  if (!retpoline || !retpoline->through) return std::nullopt;
  return Operand{.base = retpoline->through};
}

std::optional<Operand> StoredValue(const ZydisDecodedInstruction& raw,
                                   std::span<const ZydisDecodedOperand> operands,
                                   Address next_instruction) {
  if (raw.operand_count_visible != 2) return std::nullopt;
  std::optional<Operand> source = OperandOf(operands[1], next_instruction);
  // A move of 32 bits to a register clears the upper half.
  if (source && raw.mnemonic == ZYDIS_MNEMONIC_MOV && operands[0].size == 32 &&
      operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
      operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
    return Operand{.constant = source->constant & UINT32_MAX};
  }
  if (!source || operands[0].size != 64) return std::nullopt;
  if (raw.mnemonic == ZYDIS_MNEMONIC_MOV || raw.mnemonic == ZYDIS_MNEMONIC_LEA) return source;
  if (raw.mnemonic != ZYDIS_MNEMONIC_ADD || source->is_memory ||
      operands[0].type != ZYDIS_OPERAND_TYPE_REGISTER) {
    return std::nullopt;
  }
  source->index = NumberOf(operands[0].reg.value);
  return source;
}

}  // namespace

DataFlow DataFlowAt(const Binary& binary, const Instruction& instruction) {
  DataFlow flow{.changed_registers = instruction.is_call() ? kCallerSavedRegisters : 0};
  if (instruction.is_retpoline) {
    flow.source = RegisterOfRetpoline(binary, instruction);
    return flow;
  }
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction raw;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> all{};
  const Bytes bytes = binary.BytesAt(instruction.address);
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(), &raw, all.data())))
    return {.changed_registers = UINT32_MAX};
  const auto operands = std::span(all).first(raw.operand_count);
  if (instruction.flow == Flow::kIndirectCall || instruction.flow == Flow::kIndirectJump)
    flow.source = OperandOf(operands[0], instruction.end());
  if (instruction.is_call() || instruction.flow == Flow::kIndirectJump) return flow;

  for (const ZydisDecodedOperand& operand : operands) {
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) == 0) continue;
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) {
      if (const auto number = NumberOf(operand.reg.value)) flow.changed_registers |= 1U << *number;
    }
    if (&operand != operands.data()) continue;
    flow.destination = OperandOf(operand, instruction.end());
    flow.size = operand.size / 8;
    flow.source = StoredValue(raw, operands, instruction.end());
  }
  return flow;
}

bool MayPointAtFrame(uint8_t register_number) {
  return register_number == NumberOf(ZYDIS_REGISTER_RSP) ||
         register_number == NumberOf(ZYDIS_REGISTER_RBP);
}

}  // namespace bg
