package io.stallwatch.jcuda;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.jspecify.annotations.Nullable;

/**
 * The hooks that instrumented JCuda methods call. A copy of this class is defined in each class
 * loader that loads JCuda, so it must not reference any other class of the agent.
 *
 * <p>A JNI call costs as much as the entire driver probe. A registered thread therefore writes the
 * call id directly into its native thread context, and calls JNI only if the driver probe observed
 * no call, a failure, or a launch whose Java call site is needed.
 */
public final class JCudaHooks {
  private static final int CONTEXT_BYTES = 128;
  private static final int ENCLOSING_CALL_OFFSET = 8;
  private static final int ENCLOSING_STATE_OFFSET = 10;
  private static final char STATE_OBSERVED = 1;
  private static final char NO_CALL = 0xffff;

  private static final ByteBuffer THREAD_CONTEXTS =
      getThreadContexts().order(ByteOrder.LITTLE_ENDIAN);

  /**
   * The cached offset of each thread's context, indexed by the low bits of the thread id. The
   * thread id in the context validates the entry.
   */
  private static final int[] CONTEXT_OFFSETS = new int[4096];

  /**
   * The recorded thread name of each slot. Thread pools such as Spark's rename a thread for each
   * task.
   */
  private static final @Nullable Object[] THREAD_NAMES =
      new Object[THREAD_CONTEXTS.capacity() / CONTEXT_BYTES];

  private JCudaHooks() {}

  public static void enterCall(int callId, @Nullable Object handle, @Nullable Object stream) {
    Thread thread = Thread.currentThread();
    long threadId = thread.getId();
    int contextOffset = CONTEXT_OFFSETS[(int) threadId & (CONTEXT_OFFSETS.length - 1)];
    if (THREAD_CONTEXTS.getLong(contextOffset) == threadId
        && isSameInstance(THREAD_NAMES[contextOffset / CONTEXT_BYTES], thread.getName())) {
      THREAD_CONTEXTS.putInt(
          contextOffset + ENCLOSING_CALL_OFFSET, callId); // also resets the state to unobserved
    } else {
      registerThreadAndBeginCall(thread, callId, handle, stream);
    }
  }

  private static void registerThreadAndBeginCall(
      Thread thread, int callId, @Nullable Object handle, @Nullable Object stream) {
    long threadId = thread.getId();
    boolean isVirtual = thread.getClass().getName().equals("java.lang.VirtualThread");
    int offsetAndFlags = beginCall(callId, threadId, isVirtual, handle, stream);
    if (offsetAndFlags < 0 || isVirtual) {
      return;
    }
    int slot = offsetAndFlags / CONTEXT_BYTES;
    CONTEXT_OFFSETS[(int) threadId & (CONTEXT_OFFSETS.length - 1)] = slot * CONTEXT_BYTES;
    String name = thread.getName();
    if (offsetAndFlags % CONTEXT_BYTES != 0 || !isSameInstance(THREAD_NAMES[slot], name)) {
      THREAD_NAMES[slot] = name;
      updateThreadName();
    }
  }

  /**
   * Compares references, because comparing contents would slow every call, while a false mismatch
   * costs one name update.
   */
  private static boolean isSameInstance(@Nullable Object recordedName, Object name) {
    return recordedName == name;
  }

  public static void leaveCall(int resultCode, boolean threwException) {
    long threadId = Thread.currentThread().getId();
    int contextOffset = CONTEXT_OFFSETS[(int) threadId & (CONTEXT_OFFSETS.length - 1)];
    if (THREAD_CONTEXTS.getLong(contextOffset) == threadId
        && THREAD_CONTEXTS.getChar(contextOffset + ENCLOSING_STATE_OFFSET) == STATE_OBSERVED) {
      THREAD_CONTEXTS.putChar(contextOffset + ENCLOSING_CALL_OFFSET, NO_CALL);
    } else {
      endCall(resultCode, threwException);
    }
  }

  private static native ByteBuffer getThreadContexts();

  private static native int beginCall(
      int callId,
      long threadId,
      boolean isVirtual,
      @Nullable Object handle,
      @Nullable Object stream);

  private static native void updateThreadName();

  private static native void endCall(int resultCode, boolean threwException);
}
