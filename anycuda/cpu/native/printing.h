// The texts of a call to printf. They are copied into its record, which must be
// readable after a crash or an interrupt has ended this process.
#pragma once
#include "mk_context.h"

template <class Visit>
void visit_text(mk::u64 address, Visit visit) {
  const char* text = (const char*)address;
  if (address == 0) text = "(null)";
  if (address >> 48)
    text = "(array)";  // The X-ray's tag on one of the kernel's arrays.
  for (; *text; text++)
    visit(*text);
  visit('\0');
}

// Visits the format and then the string of each %s, with a zero after each.
template <class Visit>
void for_each_character(const char* format, const mk::u64* values, int count,
                        Visit visit) {
  visit_text((mk::u64)format, visit);
  if (format == nullptr || (mk::u64)format >> 48) return;
  bool is_in_field = false;
  for (int argument = 0; *format && argument < count; format++) {
    char each = *format;
    bool is_letter = (each >= 'a' && each <= 'z') || (each >= 'A' && each <= 'Z');
    bool is_length =
        each == 'h' || each == 'l' || each == 'z' || each == 't' || each == 'j';
    if (each == '%') {
      is_in_field = !is_in_field;
    } else if (is_in_field && each == '*') {
      argument++;
    } else if (is_in_field && is_letter && !is_length) {
      if (each == 's') visit_text(values[argument], visit);
      argument++;
      is_in_field = false;
    }
  }
}
