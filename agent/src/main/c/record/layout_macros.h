/*
 * The X-macros in which the record's layout is written. Here they expand to C declarations. generate_layout.c
 * redefines them, and includes the layout a second time to print the same declarations for Java.
 */
#ifndef SW_LAYOUT_MACROS_H
#define SW_LAYOUT_MACROS_H

/* A struct; Java gets the interface NameFields. */
#define SW_STRUCT(name) struct name

/* A member. The optional third argument holds an array's dimensions. Java does not get members named `unused`. */
#define SW_FIELD(type, name, ...) type name __VA_ARGS__

/* A member that starts a cache line. */
#define SW_ALIGNED_FIELD(...) _Alignas(64) SW_FIELD(__VA_ARGS__)

/* An enum; Java gets an enum of the items that have `name` as their prefix, and the other items as ints. */
#define SW_ENUM(name) enum name

/* An anonymous enum; Java gets its items as ints. */
#define SW_CONSTANTS() enum

/* An item whose value is the previous item's plus 1, and one with an explicit value. */
#define SW_ITEM(name) name,
#define SW_VALUE(name, value) name = value,

/* An item with its spelling in options, JSON and metrics. If one item of a Java enum lacks it, all must. */
#define SW_NAMED_ITEM(name, external_name) name,

#endif
