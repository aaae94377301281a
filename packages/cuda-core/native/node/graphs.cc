// Captures, forks, graph launches and events.
#include "exports.h"

namespace wl {
namespace {

struct GraphObject final : DeviceObject {
  static constexpr napi_type_tag kTag = {kTensorTag.lower, 2};
  static constexpr const char* kName = "graph";
  std::shared_ptr<CompiledGraph> graph;
  Finalizer finalizer;
};

// An event whose recording may still be waiting in the device's queue.
struct QueuedEvent {
  std::unique_ptr<Event> event;
  std::atomic<bool> recorded = false;

  bool reached() const { return recorded && event->reached(); }
};

struct EventObject final : DeviceObject {
  static constexpr napi_type_tag kTag = {kTensorTag.lower, 3};
  static constexpr const char* kName = "event";
  std::shared_ptr<QueuedEvent> queued;
  Finalizer finalizer;
};

// Calls on a graph or an event take its device first.
std::shared_ptr<CompiledGraph> graph_of(Call call) {
  return live_object<GraphObject>(device_of(call[0]), call[1]).graph;
}

const QueuedEvent& event_of(Call call, size_t argument) {
  return *live_object<EventObject>(device_of(call[0]), call[argument]).queued;
}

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
  auto object = std::make_unique<GraphObject>();
  object->graph = device.compile(record(device, [&] { call_back(device, call[1]); }));
  return add_object(call.Env(), device, std::move(object));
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
        if (recorder.active()) {
          recorder.end_branch();
          recorder.end_fork();
        }
        throw;
      }
      recorder.end_branch();
    }
    recorder.end_fork();
  };
  recorder.active() ? record_branches() : device.run(record(device, record_branches));
}

bool is_recording(Call call) {
  return device_of(call[0]).recorder().active();
}

void launch(Call call) {
  Device& device = device_of(call[0]);
  device.require_direct("launch()");
  device.launch(graph_of(call), integer_of(call[2]));
}

void embed(Call call) {
  device_of(call[0]).embed(graph_of(call)->recording->program, call[2].ToBoolean());
}

void cancel(Call call) {
  ++graph_of(call)->cancellations;
}

double launches(Call call) {
  return graph_of(call)->launches;
}

Napi::Value operations(Call call) {
  const std::shared_ptr<CompiledGraph> graph = graph_of(call);
  auto names = Napi::Array::New(call.Env());
  for (const Step& step : graph->recording->program) {
    for_each_task(step, [&](const Task& task) { names[names.Length()] = task.name; });
  }
  return names;
}

template <class Object>
void dispose(Call call) {
  device_of(call[0]).dispose(id_of<Object>(call[1]));
}

Napi::Value record_event(Call call) {
  Device& device = device_of(call[0]);
  device.require_direct("record()");
  auto object = std::make_unique<EventObject>();
  object->queued.reset(new QueuedEvent{device.backend().create_event()});
  device.enqueue([queued = object->queued] {
    try {
      queued->event->record();
    } catch (...) {
      queued->recorded = true;  // so that a waiter asks the failed device, and gets its error
      throw;
    }
    queued->recorded = true;
  });
  return add_object(call.Env(), device, std::move(object));
}

bool event_reached(Call call) {
  return event_of(call, 1).reached();
}

double microseconds_between(Call call) {
  const QueuedEvent &start = event_of(call, 1), &end = event_of(call, 2);
  require(start.reached() && end.reached(), "microsecondsSince: wait for both events first");
  return end.event->microseconds_since(*start.event);
}

}  // namespace

void export_graphs(Napi::Object exports) {
  define<capture>(exports, "capture");
  define<fork>(exports, "fork");
  define<is_recording>(exports, "isRecording");
  define<launch>(exports, "launch");
  define<embed>(exports, "embed");
  define<cancel>(exports, "cancel");
  define<launches>(exports, "launches");
  define<operations>(exports, "operations");
  define<dispose<GraphObject>>(exports, "disposeGraph");
  define<record_event>(exports, "recordEvent");
  define<event_reached>(exports, "eventReached");
  define<microseconds_between>(exports, "microsecondsBetween");
  define<dispose<EventObject>>(exports, "disposeEvent");
}

}  // namespace wl
