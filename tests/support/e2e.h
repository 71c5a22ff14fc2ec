/* Everything that a test needs to drive the built weir against a broker. docs/testing.md has an
 * example, and tests/plugins/scripted.c the language that records' values are written in. */
#ifndef WEIR_TESTS_E2E_H
#define WEIR_TESTS_E2E_H

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "tests/support/e2e/broker.h"
#include "tests/support/e2e/child.h"
#include "tests/support/e2e/cluster.h"
#include "tests/support/e2e/instance.h"
#include "tests/support/e2e/ledger.h"
#include "tests/support/e2e/messages.h"
#include "tests/support/e2e/scenario.h"
#include "tests/support/e2e/waiting.h"
#include "tests/support/suite.h"

#endif
