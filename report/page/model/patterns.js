/* exported findFunctions, matcherFor */

/**
 * As in report/model/patterns.c. A regular expression could take exponential time.
 * @param {string} name
 * @param {string} pattern a part of a name, with * and ? as wildcards
 */
function nameMatches(name, pattern) {
  for (let at = 0, next = 0, from = 0, afterStar = 0; next < pattern.length; ) {
    if (pattern[next] === "*") {
      afterStar = ++next;
      from = at;
    } else if (at < name.length && (pattern[next] === "?" || pattern[next] === name[at])) {
      next++;
      at++;
    } else if (from < name.length) {
      next = afterStar;
      at = ++from;
    } else {
      return false;
    }
  }
  return true;
}

/**
 * As in report/model/patterns.c: the whole name, or all of it before its parameters or its file.
 * @param {string} name
 * @param {string} typed
 */
function nameIs(name, typed) {
  const rest = name.slice(typed.length);
  return name.startsWith(typed) && (/^($|[( <])/.test(rest) || (/^:(?!:)/.test(rest) && typed.includes("::")));
}

/**
 * What is some function's name stands for that alone. Anything else is a pattern.
 * @param {Profile} profile
 * @param {string} typed
 * @returns {(name: string) => boolean}
 */
function matcherFor({ functions }, typed) {
  const matches = functions.some(({ name }) => nameIs(name, typed)) ? nameIs : nameMatches;
  return (name) => matches(name, typed);
}

/**
 * Searches names as they are shown, and modules. Only a bracket asks for the parameters that a short name leaves out.
 * @param {Profile} profile
 * @param {string} search
 * @returns {?Uint8Array} by function
 */
function findFunctions(profile, search) {
  const pattern = search.trim().toLowerCase();
  const wantsParameters = /[(<]/.test(pattern);
  const matches = (text) => nameMatches(text.toLowerCase(), pattern);
  const isFound = ({ name, module }, index) => matches(profile.label(index)) || matches(module) || (wantsParameters && matches(name));
  return pattern ? Uint8Array.from(profile.functions, isFound) : null;
}
