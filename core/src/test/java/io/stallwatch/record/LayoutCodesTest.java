package io.stallwatch.record;

import static org.assertj.core.api.Assertions.assertThat;

import io.stallwatch.record.Layout.Action;
import io.stallwatch.record.Layout.Effect;
import io.stallwatch.record.Layout.Group;
import io.stallwatch.record.Layout.Kind;
import io.stallwatch.record.Layout.Markers;
import io.stallwatch.record.Layout.OnFatal;
import io.stallwatch.record.Layout.Order;
import io.stallwatch.record.Layout.Reason;
import io.stallwatch.record.Layout.Section;
import io.stallwatch.record.Layout.Severity;
import io.stallwatch.record.Layout.State;
import java.util.List;
import org.junit.jupiter.api.Test;

/**
 * Pins the section numbers, enum codes and external names of record version 2. A constant may be
 * renamed or appended, but never renumbered.
 */
class LayoutCodesTest {
  @Test
  void preservesSectionNumbers() {
    assertSequentialCodes(
        List.of(
            Section.HEADER,
            Section.SETTINGS,
            Section.CALLS,
            Section.RESULTS,
            Section.POLICY_DECISION,
            Section.REPORTER_OUTPUT,
            Section.INCIDENTS,
            Section.DIAGNOSES,
            Section.GPUS,
            Section.LOG,
            Section.CONTEXTS,
            Section.THREADS,
            Section.STREAMS,
            Section.CALLBACKS,
            Section.SITES,
            Section.NAMES,
            Section.REPORTS,
            Section.OVERFLOW_BUFFERS,
            Section.LAUNCHES));
  }

  @Test
  void preservesIncidentKindCodesAndNames() {
    List<Kind> constants =
        List.of(Kind.STALL, Kind.DEADLOCK, Kind.HOST_HANG, Kind.FATAL, Kind.ABORT, Kind.EXIT);

    assertSequentialCodes(constants);
    assertThat(constants)
        .extracting(Kind::getExternalName)
        .containsExactly("stall", "deadlock", "idle", "fatal", "abort", "exit");
  }

  @Test
  void preservesStateCodesAndNames() {
    List<State> constants =
        List.of(
            State.RUNNING,
            State.STALLED,
            State.DEADLOCKED,
            State.HOST_HANG,
            State.FAILED,
            State.EXITING,
            State.SUSPENDED);

    assertSequentialCodes(constants);
    assertThat(constants)
        .extracting(State::getExternalName)
        .containsExactly(
            "running", "stalled", "deadlocked", "idle", "failed", "exiting", "suspended");
  }

  @Test
  void preservesSeverityCodesAndNames() {
    List<Severity> constants =
        List.of(Severity.HARMLESS, Severity.REJECTED, Severity.PROGRAM, Severity.HARDWARE);

    assertSequentialCodes(constants);
    assertThat(constants)
        .extracting(Severity::getExternalName)
        .containsExactly("harmless", "refused", "program", "hardware");
  }

  @Test
  void preservesCallGroupCodesAndNames() {
    List<Group> constants =
        List.of(Group.LAUNCH, Group.SYNC, Group.COPY, Group.MEMORY, Group.SETUP);

    assertSequentialCodes(constants);
    assertThat(constants)
        .extracting(Group::getExternalName)
        .containsExactly("launch", "sync", "copy", "memory", "setup");
  }

  @Test
  void preservesSettingsAndPolicyCodes() {
    assertSequentialCodes(List.of(OnFatal.REPORT, OnFatal.EXIT_UNLESS_INTERACTIVE, OnFatal.EXIT));
    assertSequentialCodes(List.of(Markers.OFF, Markers.AUTO, Markers.ALL));
    assertSequentialCodes(List.of(Action.NONE, Action.EXIT, Action.FORCE));
    assertSequentialCodes(
        List.of(
            Reason.HEALTHY,
            Reason.KILL_AFTER,
            Reason.KILL_IDLE_AFTER,
            Reason.ON_FATAL,
            Reason.GRACE_OFF,
            Reason.INTERACTIVE,
            Reason.ABORT,
            Reason.SLOW_EXIT,
            Reason.HOOKS_BLOCKED,
            Reason.DRIVER_BLOCKED,
            Reason.JVM_UNRESPONSIVE,
            Reason.NOT_RECORDED));
    assertSequentialCodes(List.of(Order.UNKNOWN, Order.LEGACY, Order.BLOCKING, Order.INDEPENDENT));
  }

  @Test
  void preservesEffectCodes() {
    assertThat(Effect.NONE.getCode()).isEqualTo(0x0);
    assertThat(Effect.KERNEL.getCode()).isEqualTo(0x700);
    assertThat(Effect.KERNEL_EX.getCode()).isEqualTo(0x701);
    assertThat(Effect.KERNEL_LEGACY.getCode()).isEqualTo(0x702);
    assertThat(Effect.GRAPH.getCode()).isEqualTo(0x300);
    assertThat(Effect.HOST_FUNCTION.getCode()).isEqualTo(0xb00);
    assertThat(Effect.STREAM_CALLBACK.getCode()).isEqualTo(0xb01);
    assertThat(Effect.ENQUEUE.getCode()).isEqualTo(0x100);
    assertThat(Effect.RECORD_EVENT.getCode()).isEqualTo(0x101);
    assertThat(Effect.AFTER_EVENT.getCode()).isEqualTo(0x102);
    assertThat(Effect.AFTER_VALUE.getCode()).isEqualTo(0x103);
    assertThat(Effect.WAIT_STREAM.getCode()).isEqualTo(0x1000);
    assertThat(Effect.WAIT_CONTEXT.getCode()).isEqualTo(0x1001);
    assertThat(Effect.COPY_IN.getCode()).isEqualTo(0x1002);
    assertThat(Effect.COPY_OUT.getCode()).isEqualTo(0x1003);
    assertThat(Effect.WAIT_EVENT.getCode()).isEqualTo(0x5000);
    assertThat(Effect.POLL_STREAM.getCode()).isEqualTo(0x3000);
    assertThat(Effect.POLL_EVENT.getCode()).isEqualTo(0x7000);
    assertThat(Effect.INIT.getCode()).isEqualTo(0x1);
    assertThat(Effect.CREATE_STREAM.getCode()).isEqualTo(0x2);
    assertThat(Effect.DESTROY_STREAM.getCode()).isEqualTo(0x3);
    assertThat(Effect.DESTROY_EVENT.getCode()).isEqualTo(0x4);
    assertThat(Effect.INVALIDATE_EVENT.getCode()).isEqualTo(0x5);
    assertThat(Effect.DESTROY_CONTEXT.getCode()).isEqualTo(0x6);
    assertThat(Effect.BEGIN_CAPTURE.getCode()).isEqualTo(0x7);
    assertThat(Effect.END_CAPTURE.getCode()).isEqualTo(0x8);
    assertThat(Effect.NAME_KERNEL.getCode()).isEqualTo(0x9);
    assertThat(Effect.ALIAS_KERNEL.getCode()).isEqualTo(0xa);
    assertThat(Effect.UNLOAD.getCode()).isEqualTo(0xb);
    assertThat(Effect.LOAD.getCode()).isEqualTo(0xc);
    assertThat(Effect.RESET_DEVICE.getCode()).isEqualTo(0xd);
    assertThat(Effect.DESTROY_ANY_CONTEXT.getCode()).isEqualTo(0xe);
    assertThat(Effect.NAME_GRAPH.getCode()).isEqualTo(0xf);
    assertThat(Effect.DESTROY_GRAPH.getCode()).isEqualTo(0x10);
    assertThat(Effect.SWITCH_CONTEXT.getCode()).isEqualTo(0x8000);
    assertThat(Effect.SYMBOL_LOOKUP.getCode()).isEqualTo(0x8001);
  }

  @Test
  void preservesConstantValues() {
    assertThat(Layout.MAGIC).isEqualTo(0x0a43455257415453L);
    assertThat(Layout.NEVER).isEqualTo(1L << 59);
    assertThat(Layout.VERSION).isEqualTo(2);
    assertThat(Layout.NONE).isEqualTo(65535);
    assertThat(Layout.REPEAT_BITS).isEqualTo(24);
    assertThat(Layout.CALL_HISTORY_LENGTH).isEqualTo(8);
    assertThat(Layout.OP_RING_SIZE).isEqualTo(64);
    assertThat(Layout.OVERFLOW_BUFFER_SIZE).isEqualTo(2048);
    assertThat(Layout.DURATION_BUCKET_COUNT).isEqualTo(8);
    assertThat(Layout.EXIT_STALL).isEqualTo(81);
    assertThat(Layout.EXIT_DEADLOCK).isEqualTo(82);
    assertThat(Layout.EXIT_PROGRAM).isEqualTo(83);
    assertThat(Layout.EXIT_HARDWARE).isEqualTo(84);
  }

  private static void assertSequentialCodes(List<? extends Coded> constants) {
    for (int index = 0; index < constants.size(); index++) {
      assertThat(constants.get(index).getCode()).as("%s", constants.get(index)).isEqualTo(index);
    }
  }
}
