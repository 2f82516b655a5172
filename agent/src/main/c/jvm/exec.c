/* Replaces the JVM of `stallwatch run` with the command. The JVM's main thread; not signal-safe. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "jvm/natives.h"

NATIVE(jint, execCommand, jbyteArray arguments, jbyteArray variables, jintArray descriptors, jlong blocked_signals) {
  char **lists[2];
  for (int i = 0; i < 2; i++) {
    jbyteArray array = i ? variables : arguments;
    size_t size = (size_t)(*env)->GetArrayLength(env, array), count = 0;
    char *text = (char *)(*env)->GetByteArrayElements(env, array, NULL);
    if (!text || !(lists[i] = calloc(size + 1, sizeof(char *)))) return ENOMEM;
    for (char *cursor = text; cursor < text + size; cursor += strlen(cursor) + 1) lists[i][count++] = cursor;
  }
  for (jint i = 0, descriptor; i < (*env)->GetArrayLength(env, descriptors); i++)
    (*env)->GetIntArrayRegion(env, descriptors, i, 1, &descriptor), fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  sigset_t mask, previous_mask;
  sigemptyset(&mask);
  for (int signal = 1; signal <= 64; signal++)
    if ((uint64_t)blocked_signals >> (signal - 1) & 1) sigaddset(&mask, signal);
  pthread_sigmask(SIG_SETMASK, &mask, &previous_mask);
  execvpe(lists[0][0], lists[0], lists[1]);
  int error = errno;
  pthread_sigmask(SIG_SETMASK, &previous_mask, NULL);
  return error;
}
