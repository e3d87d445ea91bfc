// All of Tenon's SDK.
//
//   tenon::Model model = tenon::load("decoder.onnx", {.threads = 2, .state = "auto"});
//   tenon::Session session = model.session();
//   tenon::Tensor logits = session.run({{"input_ids", ids}})["logits"];
#pragma once

#include "tenon/sdk/containers.h"
#include "tenon/sdk/control.h"
#include "tenon/sdk/devices.h"
#include "tenon/sdk/functions.h"
#include "tenon/sdk/jit.h"
#include "tenon/sdk/model.h"
#include "tenon/sdk/nn.h"
#include "tenon/sdk/packed_call.h"
#include "tenon/sdk/random.h"
#include "tenon/sdk/reports.h"
#include "tenon/sdk/session.h"
#include "tenon/sdk/training.h"
#include "tenon/sdk/transforms.h"
#include "tenon/sdk/types.h"
#include "tenon/sdk/version.h"
