// Applies a grammar's bitmask, in place: a token whose bit is 0 gets a logit of -inf.
//
// Token t has bit t % 32 of word t / 32. A thread takes a token, so the 32 threads of a
// warp read one word between them, and write to neighbouring logits. No logit is read.
// Only the rows that have a grammar have a mask: mask i is for row `rows[i]`, or is
// padding if that is -1.

template <typename T>
__global__ void apply_bitmask(T* logits, const unsigned* masks, const int* rows,
                              int words, int width) {
  int row = rows[blockIdx.y];
  if (row < 0) return;
  const unsigned* mask = masks + size_t(blockIdx.y) * words;
  logits += size_t(row) * width;
  int first = blockIdx.x * blockDim.x + threadIdx.x;
  for (int token = first; token < width; token += gridDim.x * blockDim.x) {
    unsigned word = token / 32 < words ? mask[token / 32] : 0;
    bool is_allowed = (word >> (token % 32)) & 1;
    if (!is_allowed) logits[token] = T(-INFINITY);
  }
}
