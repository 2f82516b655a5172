/*
 * A JNI library that stands for third-party native code; Hangs.java calls it. Tests locate source lines by the "at
 * NAME" comments.
 */
#include <jni.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#define METHOD(name, ...)                                                                          \
  JNIEXPORT void JNICALL Java_io_stallwatch_jobs_Hangs_##name(__attribute__((unused)) JNIEnv *env, \
                                                              __attribute__((unused)) jclass type, ##__VA_ARGS__)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile int *session, sink;

METHOD(lockMutex) { sink = pthread_mutex_lock(&mutex); /* at lock */ }
METHOD(unlockMutex) { pthread_mutex_unlock(&mutex); }

METHOD(awaitLicence, jint seconds) { sink = (int)sleep((unsigned)seconds); /* at licence */ }

METHOD(openSession) { session = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
METHOD(useSession) { ++*session; /* at session */ }
METHOD(closeSession) { mprotect((void *)session, 4096, PROT_NONE); }
