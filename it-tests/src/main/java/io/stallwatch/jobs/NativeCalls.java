package io.stallwatch.jobs;

import java.nio.ByteBuffer;

/**
 * JNI methods that exit, abort, block or fork the process from native code. Implemented in
 * native_calls.c.
 */
final class NativeCalls {
  static {
    System.loadLibrary("native_calls");
  }

  private NativeCalls() {}

  static native long getBufferAddress(ByteBuffer buffer);

  static native void abortProcess();

  static native void exitProcess(int exitCode);

  static native void exitImmediately(int exitCode);

  static native void blockForever();

  static native void hangAtExit();

  static native void hangOnAbort();

  static native void handleAbort();

  static native void ignoreAbort();

  static native void printBufferedOutput();

  static native void exitHoldingMutex(int exitCode);

  static native int forkChild(boolean shouldAbort);

  static native boolean disableThreadCreation();

  static native boolean acquireLease(String path);
}
