#pragma once
struct isl_ctx;
