// The interpreter's memory and control instructions, and its loop. Only these look at the mask.
#include <algorithm>
#include <atomic>

#include "block_sum.h"
#include "frame.h"
#include "staging.h"

namespace wl::kernel {
namespace {

// Values

// a and b are the low and high words of the value.
template <class Bits>
WL_VECTORIZED void constant(Frame& frame, const Instruction& instruction) {
  const Bits value =
      uint64_t{static_cast<uint32_t>(instruction.b)} << 32 | static_cast<uint32_t>(instruction.a);
  frame.for_lanes([=, result = frame.at<Bits>(instruction.result)](size_t lane) { result[lane] = value; });
}

// a is the number's position in the launch.
void number(Frame& frame, const Instruction& instruction) {
  std::fill_n(frame.at<double>(instruction.result), kBlockLanes, frame.task.launch->numbers[instruction.a]);
}

WL_VECTORIZED void count_from(Frame& frame, int32_t target, uint32_t first, uint32_t stride) {
  frame.for_lanes(
      [=, result = frame.at<uint32_t>(target)](uint32_t lane) { result[lane] = first + lane * stride; });
}

void member(Frame& frame, const Instruction& instruction) {
  count_from(frame, instruction.result, frame.member, 0);
}

void lane(Frame& frame, const Instruction& instruction) {
  count_from(frame, instruction.result, frame.first_lane, 1);
}

void lanes(Frame& frame, const Instruction& instruction) {
  count_from(frame, instruction.result, frame.task.launch->extent.lanes, 0);
}

void step(Frame& frame, const Instruction& instruction) {
  count_from(frame, instruction.result, frame.step, 0);
}

void row(Frame& frame, const Instruction& instruction) {
  count_from(frame, instruction.result, frame.row_of(0), frame.task.launch->extent.rows_per_lane);
}

template <class Bits>
WL_VECTORIZED void read(Frame& frame, const Instruction& instruction) {
  Bits *result = frame.at<Bits>(instruction.result), *source = frame.at<Bits>(instruction.a);
  frame.for_lanes([=](size_t lane) { result[lane] = source[lane]; });
}

template <class Bits>
WL_VECTORIZED void write(Frame& frame, const Instruction& instruction) {
  Bits *result = frame.at<Bits>(instruction.result), *source = frame.at<Bits>(instruction.a);
  frame.for_lanes([=, active = frame.mask->lanes](size_t lane) {
    const Bits given = source[lane], kept = result[lane];
    result[lane] = active[lane] ? given : kept;
  });
}

template <class T>
void block_sum(Frame& frame, const Instruction& instruction) {
  T values[kBlockLanes] = {};
  std::copy_n(frame.at<T>(instruction.a), frame.lanes, values);
  std::fill_n(frame.at<T>(instruction.result), kBlockLanes, sum_lanes(values));
}

// A block's lanes run in step, so they have all made their loads.
void ticket(Frame& frame, const Instruction& instruction) {
  const std::atomic_ref counter(*frame.task.stream.counters);
  const bool is_last = ++counter == frame.task.launch->blocks();
  if (is_last) counter = 0;
  count_from(frame, instruction.result, 0, 0);
  *frame.at<int32_t>(instruction.result) = is_last;
}

// Memory. In a load or a store, a is the index, c the space, and b a position among the launch's bindings or
// a byte offset in the other spaces.

enum Space { kBinding, kLocal, kTable };

template <class Element>
struct Memory {
  Element* first;
  int64_t lane_stride, element_stride;

  Memory(const Frame& frame, const Instruction& instruction) : lane_stride(0), element_stride(1) {
    if (instruction.c == kBinding) {
      const Binding& binding = frame.task.launch->bindings[instruction.b];
      first = reinterpret_cast<Element*>(
          binding.address(Stream(frame.task.stream)) + frame.member * binding.member_stride +
          frame.first_lane * binding.lane_stride + frame.step * binding.step_stride);
      lane_stride = binding.lane_stride / sizeof(Element);
    } else if (instruction.c == kLocal) {
      first = reinterpret_cast<Element*>(frame.locals + instruction.b * kBlockLanes);
      lane_stride = 1;
      element_stride = kBlockLanes;
    } else {
      first = reinterpret_cast<Element*>(const_cast<double*>(frame.task.code->tables.data())) +
              instruction.b / sizeof(Element);
    }
  }
};

bool is_uniform(const int32_t* values, int count) {
  int32_t differences = 0;
  for (int lane = 0; lane < count; ++lane) differences |= values[lane] ^ values[0];
  return differences == 0;
}

template <class Element, class Access>
void for_elements(const Frame& frame, const Instruction& instruction, const Access& access) {
  const auto [first, lane_stride, element_stride] = Memory<Element>(frame, instruction);
  const int32_t* index = frame.at<int32_t>(instruction.a);
  const int lanes = frame.lanes;
  if (frame.mask->active == 0) return;
  if (!frame.all_active() || !(instruction.is_scalar || is_uniform(index, lanes))) {
    for (int lane = 0; lane < lanes; ++lane) {
      if (!frame.mask->lanes[lane]) continue;
      access(lane, first[lane * lane_stride + index[instruction.is_scalar ? 0 : lane] * element_stride]);
    }
  } else if (Element* column = first + index[0] * element_stride; lane_stride == 1) {
    for (int lane = 0; lane < lanes; ++lane) access(lane, column[lane]);
  } else {
#pragma GCC unroll 4
    for (int lane = 0; lane < lanes; ++lane) access(lane, column[lane * lane_stride]);
  }
}

template <class Element, class Bits>
WL_VECTORIZED void load(Frame& frame, const Instruction& instruction) {
  Bits* result = frame.at<Bits>(instruction.result);
  for_elements<Element>(frame, instruction, [=](int lane, Element& element) { result[lane] = element; });
}

// `result` is the value to store.
template <class Element, class Bits>
WL_VECTORIZED void store(Frame& frame, const Instruction& instruction) {
  const Bits* source = frame.at<Bits>(instruction.result);
  for_elements<Element>(frame, instruction, [=](int lane, Element& element) { element = source[lane]; });
}

// Transposes each lane's row of `a` elements into the local array at `result`, or out of it.
template <class Element, bool is_in>
void stage(Frame& frame, const Instruction& instruction) {
  const Memory<Element> rows(frame, instruction);
  auto* local = reinterpret_cast<Element*>(frame.locals + instruction.result * kBlockLanes);
  transpose_rows<is_in>(frame, rows.first, rows.lane_stride, local, instruction.a);
}

// Control. a is the condition, and b the instruction to jump to.

WL_VECTORIZED int intersect(const Frame& frame, const Mask& mask, const Bool* condition, Mask& result) {
  int active = 0;
  frame.for_lanes([&, from = mask.lanes, to = result.lanes](size_t lane) {
    active -= to[lane] = static_cast<Bool>(from[lane] & condition[lane]);
  });
  return result.active = active;
}

void begin_if(Frame& frame, const Instruction& instruction) {
  if (intersect(frame, frame.mask[0], frame.at<Bool>(instruction.a), frame.mask[1]) > 0) {
    ++frame.mask;
  } else {
    frame.next = instruction.b;
  }
}

void end_if(Frame& frame, const Instruction&) {
  --frame.mask;
}

void begin_loop(Frame& frame, const Instruction&) {
  frame.mask[1] = frame.mask[0];
  ++frame.mask;
}

void repeat_while(Frame& frame, const Instruction& instruction) {
  const Bool* condition = frame.at<Bool>(instruction.a);
  if (!instruction.is_scalar) intersect(frame, *frame.mask, condition, *frame.mask);
  if (frame.mask->active > 0 && (!instruction.is_scalar || condition[0])) {
    frame.next = instruction.b;
  } else {
    --frame.mask;
  }
}

// b is the cause of the fault. A lane that fails sits out the rest of its step.
void check(Frame& frame, const Instruction& instruction) {
  Mask& passed = frame.mask[1];
  if (intersect(frame, *frame.mask, frame.at<Bool>(instruction.a), passed) == frame.mask->active) return;
  for (int lane = 0; lane < frame.lanes; ++lane) {
    if (passed.lanes[lane] || !frame.mask->lanes[lane]) continue;
    const int32_t row = frame.member * frame.task.launch->extent.rows + frame.row_of(lane);
    Stream(frame.task.stream).faults().raise(static_cast<Fault>(instruction.b), row);
    for (Mask* mask = frame.masks; mask <= frame.mask; ++mask) {
      mask->lanes[lane] = kFalse;
      --mask->active;
    }
  }
}

// Instructions that only move bits are named by their bytes.
const Opcodes& opcodes() {
  static const Opcodes& all = *[] {
    auto* list = new Opcodes{
        {"constant.4", constant<uint32_t>},
        {"constant.8", constant<uint64_t>},
        {"number", number},
        {"member", member},
        {"lane", lane},
        {"lanes", lanes},
        {"step", step},
        {"row", row},
        {"read.4", read<uint32_t>},
        {"read.8", read<uint64_t>},
        {"write.4", write<uint32_t>},
        {"write.8", write<uint64_t>},
        {"blockSum.4", block_sum<float>},
        {"blockSum.8", block_sum<double>},
        {"ticket", ticket},
        {"load.1", load<uint8_t, uint32_t>},
        {"load.2", load<uint16_t, uint32_t>},
        {"load.4", load<uint32_t, uint32_t>},
        {"load.8", load<uint64_t, uint64_t>},
        {"store.1", store<uint8_t, uint32_t>},
        {"store.2", store<uint16_t, uint32_t>},
        {"store.4", store<uint32_t, uint32_t>},
        {"store.8", store<uint64_t, uint64_t>},
        {"stageIn.1", stage<uint8_t, true>},
        {"stageIn.2", stage<uint16_t, true>},
        {"stageIn.4", stage<uint32_t, true>},
        {"stageIn.8", stage<uint64_t, true>},
        {"stageOut.1", stage<uint8_t, false>},
        {"stageOut.2", stage<uint16_t, false>},
        {"stageOut.4", stage<uint32_t, false>},
        {"stageOut.8", stage<uint64_t, false>},
        {"if", begin_if},
        {"endIf", end_if},
        {"loop", begin_loop},
        {"repeatWhile", repeat_while},
        {"check", check},
    };
    add_arithmetic(*list);
    return list;
  }();
  return all;
}

void run_section(Frame& frame, const std::vector<int32_t>& words, int lanes) {
  if (words.empty()) return;
  frame.lanes = frame.masks->active = lanes;
  std::fill(std::fill_n(frame.masks->lanes, lanes, kTrue), std::end(frame.masks->lanes), kFalse);
  const Opcode* table = opcodes().data();
  const auto* code = reinterpret_cast<const Instruction*>(words.data());
  const int size = words.size() * sizeof(int32_t) / sizeof(Instruction);
  const int width = ceil_div(lanes, kVectorLanes) * kVectorLanes;
  for (frame.next = 0; frame.next < size;) {
    const Instruction& instruction = code[frame.next++];
    frame.width = instruction.is_scalar ? kVectorLanes : width;
    table[instruction.opcode].handler(frame, instruction);
  }
}

// One byte for each lane of a block.
struct alignas(64) Column {
  uint8_t bytes[kBlockLanes];
};

}  // namespace

void interpret(const Task& task, int64_t begin, int64_t end) {
  const Bytecode& code = *task.code;
  const Extent& extent = task.launch->extent;
  thread_local std::vector<Column> memory;
  thread_local std::vector<Mask> masks;
  memory.resize(larger<size_t>(memory.size(), code.register_bytes + code.local_bytes + 1));
  masks.resize(larger<size_t>(masks.size(), code.depth + 2));
  Frame frame = {task, memory[0].bytes, memory[code.register_bytes].bytes, masks.data(), masks.data()};

  run_section(frame, code.setup, smaller(extent.lanes, kBlockLanes));
  for (int64_t block = begin; block < end; ++block) {
    frame.member = block / extent.blocks();
    frame.first_lane = block % extent.blocks() * kBlockLanes;
    frame.step = 0;
    const int lanes = smaller(extent.lanes - frame.first_lane, kBlockLanes);
    run_section(frame, code.prologue, lanes);
    for (; frame.step < extent.steps; ++frame.step) {
      const int64_t rows_left = int64_t{extent.rows} - static_cast<uint32_t>(frame.row_of(0));
      if (rows_left > 0) run_section(frame, code.body, smaller<int64_t>(lanes, rows_left));
    }
    frame.step = 0;
    run_section(frame, code.epilogue, lanes);
  }
}

void run_on_cpu(const Stream& stream, const Launch& launch) {
  constexpr int64_t kWordsPerRange = 4096;  // enough work to be worth a thread
  const Task task(stream, launch);
  const int64_t blocks = launch.blocks();
  const int64_t words = task.code->body.size() * launch.extent.steps + 1;
  const int64_t grain = larger(ceil_div(kWordsPerRange, words), ceil_div(blocks, 4 * stream.processors()));
  std::atomic<bool> out_of_memory = false;
  stream.on_ranges(blocks, stream.processors() == 1 ? blocks : grain, [&](int64_t begin, int64_t end) {
    try {
      interpret(task, begin, end);
    } catch (const std::bad_alloc&) {
      out_of_memory = true;
    }
  });
  if (out_of_memory) throw std::bad_alloc();
}

std::vector<std::string> opcode_names() {
  std::vector<std::string> names;
  for (const Opcode& opcode : opcodes()) names.push_back(opcode.name);
  return names;
}

}  // namespace wl::kernel
