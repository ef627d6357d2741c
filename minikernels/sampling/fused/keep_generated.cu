// A copy of the history for the presence and frequency penalties, in which a row that
// does not penalise its prompt has only its last `steps[row]` tokens. The rest are -1.
//
// A warp takes a row, and goes through it from the end, 32 places at a time.
#include "pdl.cuh"
#include "reduce.cuh"

constexpr int AT_ONCE = 16;  // How many loads a lane has in flight.

__global__ void keep_generated(const int* history, int* kept,
                               const bool* penalize_prompt, const int* steps,
                               int length) {
  size_t row = blockIdx.x;
  int lane = threadIdx.x;
  pdl_wait();
  pdl_launch_dependents();
  int wanted = penalize_prompt[row] ? length : steps[row];
  for (int last = length - 1; last >= 0; last -= 32 * AT_ONCE) {
    int tokens[AT_ONCE];
    for (int i = 0; i < AT_ONCE; i++) {
      tokens[i] = history[row * length + max(0, last - 32 * i - lane)];
    }
    for (int i = 0; i < AT_ONCE; i++) {
      int position = last - 32 * i - lane;
      unsigned has_token = __ballot_sync(FULL_MASK, tokens[i] >= 0);  // Not padding.
      int later_tokens = __popc(has_token & ((1u << lane) - 1));
      if (position >= 0) {
        kept[row * length + position] = later_tokens < wanted ? tokens[i] : -1;
      }
      wanted -= __popc(has_token);
    }
  }
}
