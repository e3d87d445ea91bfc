// llama.cpp with its default settings, behind functions that ctypes can call. It is not a Bazel
// target, since llama.cpp is built outside: language.py compiles it.
#include <llama.h>

extern "C" {

llama_context* peer_open(const char* path, int threads, int context) {
  llama_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
  llama_backend_init();
  llama_context_params settings = llama_context_default_params();
  settings.n_ctx = context;
  settings.n_threads = settings.n_threads_batch = threads;
  llama_model* const model = llama_model_load_from_file(path, llama_model_default_params());
  return model ? llama_init_from_model(model, settings) : nullptr;
}

// Reads tokens after the first `past` of the cache, and returns the last one's logits.
const float* peer_run(llama_context* peer, int past, llama_token* tokens, int count) {
  llama_memory_seq_rm(llama_get_memory(peer), 0, past, -1);
  if (llama_decode(peer, llama_batch_get_one(tokens, count)) != 0) return nullptr;
  return llama_get_logits_ith(peer, -1);
}

void peer_close(llama_context* peer) {
  auto* const model = const_cast<llama_model*>(llama_get_model(peer));
  llama_free(peer);
  llama_model_free(model);
}
}
