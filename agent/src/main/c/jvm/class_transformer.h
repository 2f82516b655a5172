#ifndef SW_CLASS_TRANSFORMER_H
#define SW_CLASS_TRANSFORMER_H

#include <jvmti.h>

/* Passes each JCuda class that loads after this call through the static method `transformClass` of `agent_class`. */
void sw_transform_new_classes(JNIEnv *env, jvmtiEnv *jvmti, jclass agent_class);

#endif
