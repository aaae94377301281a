// Captures, forks, graph launches and events.
#include "exports.h"

namespace wl {
namespace {

struct GraphHandle final : Child {
  static constexpr napi_type_tag kTag = {kTensorTag.lower, 2};
  using Child::Child;
  std::shared_ptr<CompiledGraph> graph;

  void dispose() override { graph.reset(); }

  const std::shared_ptr<CompiledGraph>& live() const {
    if (!graph) throw Error(WL_DISPOSED, "the graph has been disposed");
    return graph;
  }
};

struct Event {
  std::unique_ptr<Marker> marker;
  std::atomic<bool> recorded = false;
};

struct EventHandle final : Child {
  static constexpr napi_type_tag kTag = {kTensorTag.lower, 3};
  using Child::Child;
  std::shared_ptr<Event> event;

  void dispose() override { event.reset(); }

  bool reached() const {
    if (!event) throw Error(WL_DISPOSED, "the event has been disposed");
    return event->recorded && event->marker->reached();
  }
};

// A callback may dispose of the device, which drops what was being recorded.
void call_back(Device& device, Napi::Value callback) {
  callback.As<Napi::Function>().Call({});
  device.require_open();
}

template <class Body>
Recording record(Device& device, const Body& body) {
  device.recorder().begin();
  ++Recorder::open_on_thread;
  try {
    body();
  } catch (...) {
    --Recorder::open_on_thread;
    device.recorder() = {};
    throw;
  }
  --Recorder::open_on_thread;
  return device.recorder().end();
}

Napi::Value capture(Call call) {
  Device& device = device_of(call[0]);
  device.require_direct("capture()");
  auto handle = std::make_unique<GraphHandle>(device.shared_from_this());
  handle->graph = device.compile(record(device, [&] { call_back(device, call[1]); }));
  return wrap(call.Env(), std::move(handle));
}

void fork(Call call) {
  Device& device = device_of(call[0]);
  device.require_open();
  Recorder& recorder = device.recorder();
  const auto record_branches = [&] {
    device.begin_fork();
    for (size_t branch = 1; branch < call.Length(); ++branch) {
      recorder.begin_branch();
      try {
        call_back(device, call[branch]);
      } catch (...) {
        // The capture around this fork may catch the error and go on.
        if (recorder.active()) recorder.end_branch();
        throw;
      }
      recorder.end_branch();
    }
  };
  recorder.active() ? record_branches() : device.run(record(device, record_branches));
}

bool is_recording(Call call) {
  return device_of(call[0]).recorder().active();
}

void launch(Call call) {
  const GraphHandle& handle = unwrap<GraphHandle>(call[0]);
  handle.device->require_direct("launch()");
  handle.device->launch(handle.live(), integer_of(call[1]));
}

void cancel(Call call) {
  ++unwrap<GraphHandle>(call[0]).live()->cancellations;
}

double launches(Call call) {
  return unwrap<GraphHandle>(call[0]).live()->launches;
}

void list_operations(const Program& program, Napi::Array names) {
  for (const Step& step : program) {
    if (step.task.launcher) names[names.Length()] = step.task.name;
    for (const Program& branch : step.branches) list_operations(branch, names);
  }
}

Napi::Value operations(Call call) {
  const std::shared_ptr<CompiledGraph> graph = unwrap<GraphHandle>(call[0]).live();
  auto names = Napi::Array::New(call.Env());
  list_operations(graph->recording->program, names);
  return names;
}

template <class Handle>
void dispose(Call call) {
  unwrap<Handle>(call[0]).dispose();
}

Napi::Value record_event(Call call) {
  Device& device = device_of(call[0]);
  device.require_direct("record()");
  auto handle = std::make_unique<EventHandle>(device.shared_from_this());
  handle->event.reset(new Event{device.backend().create_marker()});
  device.enqueue([event = handle->event] {
    try {
      event->marker->record();
    } catch (...) {
      event->recorded = true;  // so that a waiter asks the dead device, and gets its error
      throw;
    }
    event->recorded = true;
  });
  return wrap(call.Env(), std::move(handle));
}

bool event_reached(Call call) {
  return unwrap<EventHandle>(call[0]).reached();
}

double microseconds_between(Call call) {
  const EventHandle &start = unwrap<EventHandle>(call[0]), &end = unwrap<EventHandle>(call[1]);
  require(start.device == end.device, "microsecondsSince: the events are on different devices");
  require(start.reached() && end.reached(), "microsecondsSince: wait for both events first");
  return end.event->marker->microseconds_since(*start.event->marker);
}

}  // namespace

void export_graphs(Napi::Object exports) {
  define<capture>(exports, "capture");
  define<fork>(exports, "fork");
  define<is_recording>(exports, "isRecording");
  define<launch>(exports, "launch");
  define<cancel>(exports, "cancel");
  define<launches>(exports, "launches");
  define<operations>(exports, "operations");
  define<dispose<GraphHandle>>(exports, "disposeGraph");
  define<record_event>(exports, "recordEvent");
  define<event_reached>(exports, "eventReached");
  define<microseconds_between>(exports, "microsecondsBetween");
  define<dispose<EventHandle>>(exports, "disposeEvent");
}

}  // namespace wl
