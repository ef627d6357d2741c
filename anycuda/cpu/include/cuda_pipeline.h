// Asynchronous copies to shared memory. They happen at once, as on GPUs before sm_80.
// The X-ray knows copy_piece by its name, and holds its store to be on its way until
// the thread waits for it.
#pragma once

namespace mk {
template <int kBytes>
void copy_piece(void* to, const void* from, size_t zeros) {
  struct alignas(kBytes) Piece {
    char bytes[kBytes];
  } piece = {};
  if (zeros == 0)
    piece = *(const Piece*)from;
  else
    for (size_t at = 0; at + zeros < kBytes; at++)
      piece.bytes[at] = ((const char*)from)[at];
  *(Piece*)to = piece;
}
}  // namespace mk

inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes,
                                    size_t zeros = 0, int line = __builtin_LINE()) {
  if (bytes == 16)
    mk::copy_piece<16>(to, from, zeros);
  else if (bytes == 8)
    mk::copy_piece<8>(to, from, zeros);
  else if (bytes == 4)
    mk::copy_piece<4>(to, from, zeros);
  else
    mk_import_mk_fail("__pipeline_memcpy_async, which copies 4, 8 or 16 bytes,", line);
}
inline void __pipeline_commit() {
  mk_import_mk_commit_copies();
}
inline void __pipeline_wait_prior(size_t groups_left) {
  mk_import_mk_wait_for_copies(groups_left);
}
