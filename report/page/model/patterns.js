/* exported findFunctions, nameMatches */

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
