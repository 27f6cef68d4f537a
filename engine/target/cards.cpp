#include "target/cards.h"

namespace fusescope {
namespace {

/// An architecture's typical card comes before its others. Those for sm_88, B300, Thor and GB10 are partly
/// assumed.
// clang-format off
constexpr std::array<DataSheet, 18> data_sheets = {{
    {"T4",                75,  40,  320, 1590,   4,  8.1, { 130,   65,    0,    0}},
    {"A100",              80, 108, 2039, 1410,  40, 19.5, { 624,  312,  156, 19.5}},
    {"RTX 3090",          86,  82,  936, 1695,   6, 35.6, { 284,   71, 35.6, 0.56}},
    {"Jetson AGX Orin",   87,  16,  205, 1300,   4,  5.3, {  85,   43,   21, 0.08}},
    {"small sm_88 card",  88,  16,  205, 1300,   4,  5.3, {  85,   43,   21, 0.08}},
    {"RTX 4090",          89, 128, 1008, 2520,  72, 82.6, { 661,  165, 82.6,  1.3}},
    {"L4",                89,  58,  300, 2040,  48, 30.3, { 242,  121,   60, 0.47}},
    {"L40",               89, 142,  864, 2490,  96, 90.5, { 362,  181, 90.5,  1.4}},
    {"L40S",              89, 142,  864, 2520,  96, 91.6, { 733,  362,  183,  1.4}},
    {"H100",              90, 132, 3352, 1980,  50,   67, {1979,  989,  495,   67}},
    {"H100 PCIe",         90, 114, 2039, 1755,  50,   51, {1513,  756,  378,   51}},
    {"H100 NVL",          90, 132, 3938, 1785,  50,   60, {1671,  835,  418,   60}},
    {"H200",              90, 132, 4800, 1980,  50,   67, {1979,  989,  495,   67}},
    {"B200",             100, 148, 8000, 1965, 126,   75, {4500, 2250, 1100,   37}},
    {"B300",             103, 148, 8000, 1965, 126,   75, {4500, 2250, 1100,  1.2}},
    {"Thor",             110,  20,  273, 1575,  32,  8.1, { 517,  258,  129, 0.13}},
    {"RTX 5090",         120, 170, 1792, 2407,  96,  105, { 838,  210,  105,  1.6}},
    {"GB10",             121,  48,  273, 2418,  24, 29.7, { 238,  119,   59, 0.46}},
}};
// clang-format on

}  // namespace

const DataSheet& data_sheet(const Target& target) {
  const DataSheet* found = data_sheets.data();
  for (const DataSheet& sheet : data_sheets) {
    if (sheet.capability > target.capability) break;
    if (sheet.capability > found->capability || target.card.contains(sheet.card)) found = &sheet;
  }
  return *found;
}

}  // namespace fusescope
