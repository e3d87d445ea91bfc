// All of Tenon's SDK.
//
//   tenon::Model model = tenon::load("decoder.onnx", {.threads = 2, .state = "auto"});
//   tenon::Session session = model.session();
//   tenon::Tensor logits = session.run({{"input_ids", ids}})["logits"];
#pragma once

#include "tenon/sdk/model.h"
#include "tenon/sdk/session.h"
#include "tenon/sdk/types.h"
