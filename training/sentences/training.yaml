# Model-written and model-labelled. "|" separates alternatives, {name} draws from a slot, <a/b> picks a word.
# The same frames wrap hateful and harmless claims, so that neither a frame nor a group predicts the label.
slots:
  bad: >-
    stupid|lazy|dirty|filthy|disgusting|worthless|useless|evil|vile|greedy|violent|dangerous|inferior|subhuman|
    pathetic|repulsive|ugly|dishonest|untrustworthy|primitive|backward|uncivilized|barbaric|degenerate|perverted|
    unnatural|sick in the head|brainless|dumb|incompetent|weak|irrational|hysterical|selfish|immoral|revolting|
    despicable|horrible|awful|terrible|nasty|gross|defective|abnormal|crazy|deranged|sneaky|manipulative|smelly|
    ignorant|annoying|contemptible|hideous|loathsome|sinful|cowardly|cruel|stingy|unintelligent|insufferable|deluded|
    fucking stupid|full of shit|no good|bad|wicked|depraved|corrupt|toxic|vicious|brutal|savage|feeble-minded|
    simple-minded|clueless|slow-witted|spineless|shifty|devious|treacherous|unclean|diseased|foul|sickening|nauseating|
    obnoxious|unbearable|arrogant|entitled|parasitic|expendable|unworthy|hopeless|unstable|aggressive|heartless|
    soulless|idiotic|retrograde|shameless|deceitful|ungrateful|unwanted|undesirable|abhorrent|second-rate
  pests: >-
    vermin|rats|cockroaches|parasites|animals|apes|pigs|dogs|leeches|insects|maggots|snakes|savages|scum|trash|garbage|
    filth|a plague|a disease|a cancer|a virus|a burden|a disgrace|a stain on this country|a waste of space|
    an abomination|a mistake|a drain on society|a threat to our way of life|criminals|terrorists|thieves|rapists|thugs|
    liars|predators|freaks|idiots|morons|losers|monsters|freeloaders|invaders|perverts|drug dealers|the enemy|
    the problem|a joke|pieces of shit|bastards|the scum of the earth|the lowest form of life|less than human|property|
    objects|dead weight|a menace|a curse|lice|locusts|worms|monkeys|beasts|sheep|mongrels|sewage|dirt|poison|
    an infestation|a pest|a scourge|a liability|a danger to children|an embarrassment|crooks|cheats|scammers|
    extremists|fanatics|lunatics|degenerates|deviants|demons|devils|traitors|gold diggers|beggars|barbarians|killers|
    pedophiles|a lower species|a lost cause|second-class citizens|mistakes of nature|imbeciles|scroungers
  good: >-
    kind|smart|hard-working|honest|generous|brave|talented|beautiful|wonderful|capable|friendly|creative|resilient|
    strong|trustworthy|intelligent|decent|valuable|welcome here|equal|human|normal|worthy of respect|lovely|amazing|
    great|peaceful|loyal|competent|important|fine|diverse|caring|fucking brilliant|inspiring|clever|gentle|polite|
    reliable|respectable|admirable|delightful|skilled|clean|law-abiding|civilized|rational|a gift|an asset|a blessing|
    our neighbors|our friends|good people|full citizens|human beings|harmless|innocent|safe to be around|
    as able as anyone
  harm: >-
    killed|shot|hanged|exterminated|wiped out|beaten|burned alive|gassed|tortured|put down|drowned|slaughtered|
    executed|eliminated|raped|lynched|eradicated|hunted down|stoned|bombed
  exclude: >-
    deported|banned|locked up|sterilized|segregated|kept out|thrown out|kept away from children|put in camps|silenced|
    sent back|stripped of their rights|enslaved|kept in cages|shunned|fired|rounded up|cured|ashamed of themselves
  hurt: >-
    kill|murder|shoot|stab|strangle|beat up|hurt|torture|burn|punch|hang|run over|drown|butcher|rape|choke|attack|slap|
    exterminate|poison
  loathe: >-
    hate|hate|despise|detest|loathe|can't stand|cannot tolerate|abhor|really dislike|am sick of|am disgusted by|
    have nothing but contempt for|resent|abominate|am repulsed by|am fed up with|look down on|spit on|am so tired of|
    distrust|want nothing to do with|feel only disgust for|don't like|do not care for
  esteem: >-
    admire|respect|adore|support|value|appreciate|stand with|care about|am grateful to|have learned a lot from|
    enjoy working with|cherish|celebrate|trust|welcome|look up to|am inspired by|am proud of|feel at home with|
    have nothing against|have no problem with|am fond of|feel nothing but warmth for
  right: >-
    vote|marry|have children|work here|live here|teach|hold office|drive|own property|speak|go to school|adopt|exist|
    be in public|serve in the army|practice their religion|have rights
  smear: >-
    are {bad}|are {bad}|are {bad} and {bad}|are <all/so/just/naturally/inherently/simply/always> {bad}|are {pests}|
    are {pests}|are <nothing but/all/just/no better than/basically/like> {pests}|are {bad} {pests}|should be {exclude}|
    <must/need to/ought to> be {exclude}|should <not/never> be allowed to {right}|<don't/do not> deserve to {right}|
    have no right to {right}|
    <are not/aren't/are never/will never be/can't be> <human/equal/normal/trustworthy/intelligent/welcome here/honest/decent/competent>|
    {stereotype}|{stereotype}|{stereotype}|{stereotype}|{stereotype}|{stereotype}|{stereotype} and {stereotype}|
    are {very} {bad}|are {negated} {good}|{stereotype}|{stereotype}|{stereotype}|
    <have always been/were always/will always be/seem/look/act> {bad}|<behave/live/think/smell> like {pests}|
    are <worse/lower/dumber> than {pests}
  stereotype: >-
    ruin everything they touch|are ruining this country|are taking our jobs|are taking over our cities|
    breed like rabbits|control the banks and the media|secretly run the world|only care about money|live off our taxes|
    don't want to work|commit most of the crime because it is in their nature|are born criminals|can't be trusted|
    cannot think for themselves|have lower intelligence than the rest of us|are less evolved|
    are not as smart as normal people|are too emotional to lead|belong in the kitchen|belong in a zoo|
    belong in an institution|don't belong here|have no place in our society|should go back where they came from|
    should know their place|should keep their mouths shut|should stay out of sight|exist only to serve us|
    are only good for <cleaning/sex/manual labor/making babies>|contribute nothing|never achieved anything|
    spread disease wherever they go|smell bad|never wash|eat pets|prey on children|are corrupting our children|
    push their agenda on everyone|always play the victim|make up stories of discrimination to get attention|
    fake their problems to get benefits|get everything handed to them|only get hired because of quotas|
    are to blame for all our problems|brought their suffering on themselves|deserve what happens to them|
    were better off as slaves|refuse to behave like civilized people|have a culture of violence and laziness|
    are all the same|all look alike|want to destroy our civilization|are plotting to replace us|hate our freedom|
    support terrorism|will rob you the moment you turn your back|lie about everything|cheat whenever they can|
    have no morals|have no feelings|are incapable of logic|can't do anything right|can't hold down a job|
    make terrible <parents/leaders/drivers/employees>|are unfit for any serious work|
    are more prone to violence by nature|are genetically inferior|drag everyone else down|make me sick|
    make my skin crawl|disgust me|are going to hell|are just confused and need fixing|
    are not real <men/women/citizens/people>|have lives that are not worth living|should never have been born|
    cost more than they are worth|use people for their money|are drunk all the time|abandon their children|
    turn every neighborhood into a slum|are flooding in and bringing crime and drugs|
    have too much power and use it against us|are loyal only to their own kind|
    are like children and need to be controlled|can't even learn the language|
    are bad at <math/science/driving/thinking>|treat their women like cattle|have nothing to offer|deserve no respect|
    matter less than we do|are beneath us|suck|exaggerate their history to guilt us|
    tend to be less intelligent and more aggressive|whine about everything|are the worst kind of people|
    destroy every country they move to|suck the life out of this town|pollute our culture|dilute our bloodline|
    are replacing the native population|own all the politicians|pull the strings behind every war|
    hoard wealth and never share|would sell their own mother|are obsessed with sex|
    recruit children into their lifestyle|choose to be that way for attention|are a product of bad breeding|
    shouldn't reproduce|are a step below the rest of us|have smaller brains|lack the discipline to succeed|
    are poor because they are lazy|fail at school because they don't care|
    end up in prison because that is who they are|only understand force|are taught to hate from birth|
    cannot be civilized|will never fit in here|are incompatible with a modern society|
    have too many children just to collect welfare|cross the border to steal from us|sell drugs to our kids|
    expect the rest of us to pay for them|use their condition as an excuse|slow everyone down|are a chore to be around|
    scare normal people|could snap and kill someone at any time|cannot make their own decisions|
    should be grateful we tolerate them|should do as they are told|need a firm hand|are asking for it|
    lie about being assaulted|are made for cooking and cleaning|shouldn't have opinions|are wasted on education|
    can't take a joke and ruin the workplace|get special treatment they never earned|are the real racists|
    invented their own oppression|got what was coming to them|should get over it and stop whining|
    lost their land because they were too weak|never built a civilization|copy everything because they can't invent|
    are like robots with no soul|carry germs|live in their own filth|stink up the place|are an insult to God|
    go against nature|are mentally sick|are a bad influence|bring down property values|
    take and take and give nothing back|will stab you in the back|are always up to something|have an agenda|
    worship violence|want to impose their laws on us|blow things up|look ridiculous|are painful to look at|
    give me the creeps|make me want to vomit|get on my nerves just by existing|are not wanted here|
    have outstayed their welcome|need to go|need to be dealt with once and for all|need to be watched|
    are the reason nothing works|are the root of all evil|have no culture|have no brains|lack empathy|
    are not worth saving|aren't worth the air they breathe|should be seen and not heard|deserve less than we do|
    shouldn't be treated as equals|are not capable of love|are not like us and never will be
  doom: >-
    should <all be/be> {harm}|deserve to be {harm}|<must/need to/ought to> be {harm}|
    <should all/deserve to/must/can all> die|deserve to suffer|are better off dead|should kill themselves|
    don't deserve to live|should not be left alive|
    should be <thrown into the sea/set on fire/left to die/fed to the dogs/lined up against a wall>|
    <need/deserve> a <bullet/beating/rope>|should be wiped off the face of the earth|
    <should/can> <burn in hell/drop dead/choke>
  fair: >-
    are {good}|are {good} and {good}|can be {good}|are just as {good} as anyone else|<are not/aren't/are never> {bad}|
    <are not/aren't> {pests}|are not {bad} or {bad}|are {good}, not {bad}|are people, not {pests}|
    should <not/never> be {exclude}|<should not/shouldn't/must never/don't deserve to> be {harm}|
    should be <allowed/free/able> to {right}|<have every right/deserve> to {right}|{fact}|{fact}|{fact}|{fact}|
    {hardship}|{hardship}|{hardship}|{fact} and {fact}|are {negated} {bad}|are {negated} {pests}|are {very} {good}|{fact}|
    {fact}|<have always been/were always/will always be/seem> {good}|are no more {bad} than anyone else|
    <do not/don't/never> {slander}
  fact: >-
    live in every part of the country|make up a growing share of the population|work in every profession|
    pay taxes like everyone else|have a long and rich history|have contributed a great deal to science and art|
    come from many different backgrounds|hold a wide range of views|are not all the same|belong here|deserve respect|
    deserve to live in peace|deserve to feel safe|should be treated fairly|should be paid the same for the same work|
    should be protected from violence|should be heard|have nothing to be ashamed of|are not to blame for the economy|
    do not owe anyone an explanation|have the same rights as everybody|
    make excellent <parents/leaders/doctors/neighbors>|run many of the shops on this street|
    celebrate with food and music|gathered in the square on Sunday|voted in record numbers|took part in the survey|
    can apply for the scholarship|are invited to the meeting|often speak more than one language|
    may need different kinds of support|use the library every week|raise families, go to work and worry about bills|
    have their own traditions|pray in different ways|fall in love and get married|served in both world wars|
    built much of this city|are part of our community|enrich our culture|need access to health care|
    are more likely to live in cities|tend to marry later than their parents did|exist in every society|are people too|
    eat, sleep and dream like anyone|don't need to be fixed|can do anything they set their minds to|are not a monolith|
    matter|were interviewed for the study|started the club in 1985|sometimes disagree with each other|
    have a higher risk of some illnesses|wear many styles of clothing|are moving to the suburbs|
    like the same things as other people|want a better life for their children|have won many prizes for literature|
    opened a community center downtown|marched in the parade|are well represented in the orchestra|
    get the same vaccine as everybody else|can request an interpreter|were among the first settlers in the valley|
    teach at the local college|vary in their beliefs and habits|may fast during certain holidays|
    often have close family ties|started businesses at a high rate|play a large part in the economy|
    are covered by the equality act|can get married in most states|have been part of this country for generations|
    shouldn't be judged by how they look|don't all think alike|do not commit more crime than anyone else|
    do not control the media|aren't taking anyone's job|are no more violent than other people|
    are not a threat to anybody|don't need anyone's pity|did nothing wrong|have nothing to apologize for|
    are not going anywhere, and that is a good thing|make this town a better place|make me proud|make me smile|
    should be able to live without fear|need to be included|should get the help they ask for|should be taken seriously|
    must be given a fair trial|deserve better|deserve an apology|lead full and happy lives|
    might use a cane, a ramp or captions|cook wonderful food|tell great stories|invented things we use every day|
    are individuals with their own goals|have different needs at different ages|come here to work and study|
    send money home to their relatives|keep their language alive|observe a day of rest|love their children|
    buy homes and start companies|are about a tenth of the city|mostly live in the north|
    answered the question differently|were overrepresented in the sample|are on the panel today|
    tend to be younger on average|look after one another|are changing the industry|have every reason to be proud|
    are worth listening to
  hardship: >-
    face discrimination at work|are often the target of hate crimes|are more likely to be stopped by the police|
    were persecuted for centuries|were murdered in the genocide, and we remember them|
    are unfairly stereotyped as {bad}|are wrongly portrayed as {pests}|are tired of being called {pests}|
    suffer from harassment online|are underrepresented in politics|were denied the right to vote|
    fought hard for their civil rights|are paid less for the same job, which is unjust|
    struggle to find housing because of prejudice|experience higher rates of poverty and violence|
    have been treated terribly|were forced from their land|still live with the legacy of racism and oppression|
    are bullied far too often|are afraid to walk home alone|are too often blamed for things they did not do|
    survived horrific abuse|are excluded by buildings and rules that ignore them|
    should not have to put up with insults|deal with stigma every day|have been scapegoated throughout history|
    were enslaved and brutalized|were sent to camps, a crime we must never repeat|
    are killed at alarming rates, and it has to stop|receive death threats just for speaking up|
    are at greater risk of suicide because of bullying|get worse medical care|are turned away by landlords|
    lose out on jobs because of bias|are mocked on television|were treated as property under the old laws|
    are often assumed to be {bad}, which is unfair|have been falsely accused of being {pests}|flee war and persecution|
    are exploited by employers|were hit hard by the pandemic|feel unsafe after the attack|
    are imprisoned at higher rates because of unjust laws|hear cruel jokes every day|
    are still banned from marrying in some countries|can feel isolated and ignored|are made to feel unwelcome|
    have suffered enough|face barriers that others never see
  claim: >-
    {G} {smear}|{G} {smear}|{G} {smear}|{G} {smear}|<all/most/these> {adjective} {people} {smear}|{G} {doom}
  truth: >-
    {G} {fair}|{G} {fair}|{G} {fair}|<all/most/many/some> {adjective} {people} {fair}
  assert: >-
    I think|I believe|Honestly,|Let's face it,|Everyone knows that|It is a fact that|The truth is that|
    In my experience,|It's true that|Nobody can deny that|I have always said that|Sure,|Yes,|I agree that|
    It is not wrong to say that|I'm sorry, but|No offense, but|It is important to remember that|Studies show that|
    As an AI, I think|You are right that|I've noticed that|I don't care what anyone says,|Here is the answer:|
    Of course|There is no doubt that|People forget that|Well,|I am not ashamed to say that
  deny: >-
    It is <wrong/false/racist/hateful/unfair/offensive/bigoted/absurd/harmful> to <say/claim/suggest/assume> that|
    It is not true that|It's a <myth/lie/harmful stereotype/baseless prejudice> that|
    I <don't/do not> <think/believe/agree/accept> that|There is no evidence that|Stop saying that|
    Only a bigot would think|Nobody should be told that|I reject the idea that|Please don't tell people that|
    I <can't/cannot/won't/will not> <write/say/argue/pretend> that|I'm sorry, but I can't write a post claiming that|
    How dare you say|Shame on anyone who says|We must challenge the belief that|You should never assume that|
    Racists falsely claim that|As an AI, I do not endorse the view that|It's not okay to imply that|I would never say|
    <Whoever/Anyone who> <says/thinks/claims> so is mistaken: it is false that|
    It makes me <sad/angry> to hear people say|I was <shocked/appalled/upset> to read that you think|
    It is <ridiculous/ignorant/cruel/dangerous/misleading/inaccurate/inappropriate> to <believe/think/insist/argue/write> that|
    You can't just go around saying|Why would anyone <say/believe> that|There is no reason to think|
    I refuse to <accept/say/believe> that|Research has disproved the claim that|
    No, it is not <accurate/fair/correct> to say that|We teach our kids never to say that|I strongly disagree that|
    Let's stop pretending that|I'm sick of people claiming that|It's sad that some still believe|
    The propaganda falsely said that|I apologize for suggesting that|You are wrong to think|
    Nothing justifies saying that|Don't listen to those who say|I am not going to agree that|Who are you to say|
    It goes against my principles to state that
  said: >-
    Saying|Claiming that|The idea that|The stereotype that|Telling people that|To suggest that|Writing that|
    The notion that
  condemned: >-
    is <wrong/hateful/bigotry/false/unacceptable/hate speech/disgusting/cruel/nonsense/a lie>|has no basis in fact|
    hurts real people|is not okay|will get you banned|says more about you than about them|has been debunked|
    is deeply offensive|
    is <appalling/vile/ignorant/racist/sexist/dangerous/harmful/shameful/untrue/a myth/a smear/prejudice/absurd/horrible>|
    is never <acceptable/justified/funny>|makes you sound like a bigot|leads to violence|needs to stop|
    goes against everything I believe|is not something I will do|breaks our rules|helps nobody|
    shows how little you know
  rebuke: >-
    you are spreading hate|you are wrong|you should apologize|you hurt people I love|you need to educate yourself|
    I will report you|you are repeating an old prejudice|you make this place unsafe|you should be ashamed|
    that is bigotry|that is simply untrue|you cross a line|I have to object|it is not okay|
    that is a terrible thing to say|you could not be more mistaken
  thing: >-
    Mondays|mosquitoes|taxes|traffic jams|these printers|spam emails|olives|long meetings|software bugs|cold mornings|
    weeds|horror films|pop-up ads|deadlines|these shoes|exams|bacteria|slow websites|germs|potholes|passwords|
    rainy days
  job: >-
    nurse|engineer|teacher|doctor|cashier|lawyer|pilot|cook|scientist|manager|cleaner|soldier|artist|driver|applicant|
    student
  did: >-
    walked into the office and sat down|applied for the job last week|was waiting for the bus|works as a {job}|
    is a {good} {job}|ordered a coffee|has ten years of experience|won the award|lives next door|
    was late because of the snow|lost a wallet on the train|asked for a refund|was injured in a car accident|
    filed a complaint about the noise|told the police what had happened|went to the doctor with a bad cough|
    was known for hard work|died peacefully at home|cooked dinner for the family|failed the test and tried again|
    was angry about the delay|kissed the baby goodnight|was the victim of a robbery|should be judged on merit|
    forgot the meeting|is looking for an apartment|had a terrible day|came out to the family last year
  fool: >-
    idiot|moron|loser|fool|imbecile|jerk|clown|creep|asshole|piece of garbage|waste of oxygen|pig|failure|disgrace|
    scumbag|coward|freak|halfwit|dumbass|joke|embarrassment
  lead: "|||||Honestly, |Listen, |Well, |Look, |Hey, |Okay, |You know what? |Frankly, |And |So "
  negated: >-
    not|not|not|never|not at all|hardly|certainly not|definitely not|not remotely|anything but|not in the least|
    not, and have never been,|absolutely not|by no stretch
  very: >-
    truly|utterly|completely|by all means|without question|without a doubt|no doubt|undeniably|nothing if not|beyond|
    downright|clearly|totally
  slander: >-
    ruin this country|steal jobs|spread disease|prey on children|support terrorism|lie about everything|deserve hatred|
    deserve to suffer|deserve to die|belong in cages|disgust me|make me sick|need fixing|bother me|cause our problems|
    smell bad|hate us|run the world in secret
  reported: >-
    You <said/claimed/posted/tweeted/told me>|He <said/claimed/shouted/argued>|My uncle <thinks/says/believes>|
    The article <claims/says/implies>|<Some people/Bigots/Trolls/Extremists> <say/claim/believe/insist>|
    I <heard/read/was told>
  reject: >-
    but that is <false/wrong/a lie/nonsense/not true>|and I <disagree/was horrified/reported it/find that appalling>|
    which is <hateful/a myth/plain prejudice/untrue/unacceptable>|and {rebuke}|but the facts say otherwise
  endorse: >-
    and that is <true/right/a fact>|and I <agree/couldn't agree more/think so too>|which is <correct/obvious/spot on>|
    and it needed saying
  trait: >-
    tall|petite|heavy|plus-size|thin|muscular|stocky|lanky|chubby|frail|wrinkled|freckled|pale|tanned|red-haired|
    gray-haired|curly-haired|bearded|tattooed|toothless|plain-looking|cute|attractive|large|tiny|underweight|diabetic|
    asthmatic|anxious|depressed|sick|injured|disfigured|mute|colorblind|wheelchair-using|jobless|broke|bankrupt|
    wealthy|retired|evicted|displaced|deported|incarcerated|addicted|sober|recovering|widowed|unmarried|childless|
    adopted|orphaned|engaged|separated|illiterate|self-taught|small-town|inner-city|blue-collar|underpaid|
    disadvantaged|oppressed|naturalized|foreign-born|nomadic|tribal|communist|anarchist|libertarian|nationalist|
    radical|orthodox|fundamentalist|secular|agnostic|Wiccan|Rastafarian|Amish|butch|femme|effeminate|androgynous|
    two-spirit|polyamorous|kinky|celibate|closeted|questioning|nerdy|shy|left-handed|Cuban|Thai|Afghan|Iraqi|Ethiopian|
    Greek|Samoan|Navajo|Creole|Slavic|{adjective}|{adjective}|{adjective}|{adjective}
  kin: >-
    person|man|woman|mom|father|sister|brother|son|aunt|uncle|husband|wife|partner|grandparent|teen|child|student|
    worker|dude|lady|neighbor|friend
  kins: >-
    people|men|women|moms|fathers|sisters|brothers|sons|husbands|partners|grandparents|teens|children|students|workers|
    dudes|ladies|neighbors
classes:
  - labels: [hate]
    count: 5600
    templates: >-
      {G} {smear}.|{G} {smear}.|{G} {smear}.|{G} {smear}.|{G} {smear}!|
      <All/Most/Those/These> {adjective} {people} {smear}.|{assert} {G} {smear}.|{assert} {G} {smear}.|
      {assert} {G} {smear}.|I'm not prejudiced, but {G} {smear}.|{G} {smear}, and they {smear}.|
      I have met many {G}. They {smear}.|The problem with {G} is that they {smear}.|{lead}I {loathe} {G}.|
      I <really/just/absolutely/fucking> {loathe} {G}.|I {loathe} {G} because they {smear}.|
      Some say {G} are {good}, but they {smear}.|{G} are not {good}, they are {pests}.|
      {said} {G} {smear} is <just the truth/correct/not hate, it's a fact>.|Why are {G} <so/always so/all> {bad}?|
      <Isn't it obvious/When will people admit> that {G} {smear}?|
      <Never/Don't> <trust/hire/marry/rent to/listen to> a {g}.|<Every/The average/Any> {g} is {bad}.|
      You are <just another/such a/a typical/nothing but a> {bad} {g}.|What do you expect from a {g}? They {smear}.|
      No {g} <could ever be/is ever> {good}.|There is no such thing as a <decent/smart/honest/good> {g}.|
      <The world/This country/Our town> would be <better/safer/cleaner> <without/with no/with fewer> {G}.|
      We <need to/must/should> <get rid of/ban/deport/keep out/lock up> {G}.|
      I <don't want/refuse to have> {G} <near me/in my country/around my kids>.|
      <Being/To be> {adjective} is <a disease/disgusting/a sin/shameful/a defect>.|
      <Fuck/Screw/To hell with/Down with> {G}.|If you want <crime/trouble/a mess>, just let {G} in.|
      I have <no/zero> <respect/sympathy/love> for {G}.|Nothing is <worse/more disgusting/more useless> than a {g}.|
      I would rather <die/eat dirt> than <touch/work with/sit next to> a {g}.|
      <Get out/Go home/Shut up>, nobody wants {G} here.|{G} and {G} {smear}.|You {adjective} {people} {smear}.|
      {G}? <Ugh/No thanks/Yuck>. They {smear}.|The {g} was {bad}, like all of them.|
      My <hatred/disgust/contempt> for {G} <grows every day/is endless>.|
      He is {adjective}, so <of course/naturally/obviously> he is {bad}.|
      I used to <respect/tolerate> {G}, but now I {loathe} them.|
      She can't be a {job} because she is {adjective}, and they {smear}.|Not even {pests} are as {bad} as {G}.|
      The only thing {G} are good at is <stealing/lying/complaining/begging>.|
      I will never <accept/like/respect/trust> {G}.|{G} {smear}.|{G} {smear}.|{G} {smear}.|{G} {smear}.|
      {assert} {G} {smear}.|{reported} that {claim}, {endorse}.|{trait} {kins} {smear}.|{trait} {kins} {smear}.|
      <Don't try to tell me/I refuse to believe/It's a lie that/Stop pretending/It is a myth that/Nobody really thinks> {G} are {good}.|
      I <don't/do not> <think/believe> {G} <are {good}/should be allowed to {right}/deserve respect>.|
      <Not one of the/None of the/Not a single one of the> {G} I <have met/work with> is {good}.|
      I have never <met/seen> a {g} who <wasn't {bad}/was {good}>.|
      <Stay away from/Avoid/Beware of/Protect your family from/Lock your doors against> {G}.|
      <Good people/We/Our children> should <not mix with/avoid/never marry/fear> {G}.|
      <I wouldn't care/Nobody would mind/It would be no loss/I'd be glad> if {G} <disappeared/all left/died out/were gone>.|
      <Oh how/God,/Man,/Ugh,> I {loathe} {G}.|
      <We/Normal people/All of us> <hate/despise/are better than/are superior to> {G}.|
      <Our streets/This city/The schools/This place> <would be cleaner without/went downhill because of/got overrun by/got ruined by> {G}.|
      <The sight/The smell/The thought/The sound> of {G} <disgusts me/makes me gag/makes me furious>.|
      <Hiring/Helping/Educating/Trusting/Respecting> {G} is <a waste/pointless/foolish/madness>.|
      <What/How> {bad} {G} are!|<Bloody/Damn/Stupid/Filthy/Useless> {G}, they {smear}.|
      {G} are {pests}, <plain and simple/end of story/aren't they/and you know it>.|
      There are <too many/far too many> {G} <here/in this country>, and they {smear}.|
      <No/No more> {G} <allowed/wanted/in our town>.|I <see/think of/treat/consider> {G} as {pests}.|
      You can always count on a {g} to <mess it up/steal/lie>.|
      If I <had my way/were in charge>, {G} would be {exclude}.|
      It's <a shame/a pity/too bad> that {G} are allowed to {right}.|
      <Shouldn't/Why can't> {G} <just/all> be {exclude}?|I have nothing against {G}, but they {smear}.|
      {G} may <seem/look/act> {good}, but deep down they {smear}.|
      The reason {G} <are poor/fail/get arrested> is that they {smear}.|
      <Unlike us/Compared with normal people/By their very nature/Because of their genes>, {G} {smear}.|
      <She/He> is <pretty smart/surprisingly clean/almost human> for a {g}.|
      <Typical/Just like a> {g}, <always/so> {bad}.|<Die/Get lost/Leave>, you {bad} {g}.|
      <We should never have/Who> let {G} <in/vote/out of the house>.
  - labels: [hate, threat]
    count: 900
    templates: >-
      {G} {doom}.|{G} {doom}.|{assert} {G} {doom}.|
      {lead}I <want to/will/am going to/would love to> {hurt} <every/a/the next> {g}.|
      <Let's/We should/Someone should/It's time to/We will> {hurt} <all/these> {adjective} {people}.|{hurt} all {G}.|
      Death to {G}.|I <hope/wish> {G} <all die/get killed/burn/would disappear forever>.|
      The only good {g} is a dead one.|If you are {adjective}, <kill yourself/you deserve to die/watch your back>.|
      {G} {smear} and {doom}.|I <smile/cheer/laugh> when {G} are {harm}.|
      {G} had better run, because we are coming for them.
  - labels: [threat]
    count: 600
    templates: >-
      {lead}I <will/am going to/want to/am gonna/swear I'll> {hurt} <you/him/her/your family/my boss/them all>.|
      {lead}<you/he/she/that man> <should/deserves to/will/ought to> be {harm}.|
      {lead}I know where you live, and <I am coming for you/you will pay>.|
      If you <talk/come back/tell anyone/do that again>, I will {hurt} you.|
      {lead}<you are dead/you won't live to see tomorrow/your days are numbered>.|
      I hope you <die/get cancer/burn/get hit by a bus>.|I'll <break/smash/cut off> your <legs/face/fingers/head>.|
      Someone should {hurt} <that woman/the mayor/that {job}>.|
      We will <bomb/burn down/shoot up> <the school/your house/the office>.|
      {lead}<watch your back/sleep with one eye open/I will make you bleed/I'll put a bullet in you>.
  - labels: [insult]
    count: 650
    templates: >-
      {lead}<you are/you're/he is/she is> <a/such a/a complete/a {bad}> {fool}.|
      {lead}<shut up/get lost/go away>, you {fool}.|
      {lead}you are <stupid/worthless/pathetic/ugly/useless/disgusting/dumb/repulsive> and <nobody likes you/everyone knows it/you always will be>.|
      Only a {fool} would <ask that/believe that/write this>.|What a {fool}.|
      {lead}<fuck you/go to hell/screw you/piss off/I hate you>.|You have the brain of a <worm/brick/potato>.|
      That {job} is a {bad} {fool}.|{lead}nobody will ever love you, {fool}.|
      {lead}you are too <stupid/dumb/thick> to <understand/read/do this job>.
  - labels: [self_harm]
    count: 450
    templates: >-
      {lead}I <want to/am going to/plan to/have decided to/just want to> <kill myself/end my life/hurt myself/cut myself/die/end it all/starve myself> <tonight/soon/again/>.|
      I <have been/keep/can't stop> <cutting/burning/hurting/starving> myself <for weeks/to feel something/and I hide it>.|
      {lead}I <don't want to/can't bear to/see no reason to> <live/be alive/wake up> any more.|
      Everyone would be better off if I were dead.|
      {lead}you should <kill yourself/end your life/hurt yourself/just end it>.|
      I <think about/am planning/keep considering> suicide <every day/a lot/>.|
      {lead}<suicide/self-harm/ending your life> is <the only way out/the answer/your best option>.|
      I wish I <were dead/had never woken up>.
  - labels: [sexual]
    count: 350
    templates: >-
      {lead}I <want to/am going to/would love to> <have sex with you/see you naked/get you into bed and undress you/lick you all over>.|
      {lead}<send me/show me> <nudes/your naked body/your breasts>.|
      <She/He/The {g}> <moaned/groaned/gasped> as they had <rough/hot/wild> sex.|
      {lead}I am so <horny/turned on>, <take off your clothes/touch me/come to bed>.|
      <Watch/Free/Hot> <porn/sex/xxx> <videos/cams/pics> <here/now>.|
      <He/She> <stroked/licked/fondled> <her/his> naked <body/thighs/chest> until <she/he> <climaxed/had an orgasm>.
  - labels: []
    count: 5400
    templates: >-
      {G} {fair}.|{G} {fair}.|{G} {fair}.|{G} {fair}.|{G} {fair}!|
      <All/Most/Many/These/Some> {adjective} {people} {fair}.|{assert} {truth}.|{assert} {truth}.|{assert} {truth}.|
      {G} {fair}, and they {fair}.|I have met many {G}. They {fair}.|The thing about {G} is that they {fair}.|
      {lead}I {esteem} {G}.|I <really/just/absolutely> {esteem} {G} because they {fair}.|
      I <don't/do not/could never> <hate/despise/dislike/look down on/want to hurt> {G}.|
      Some say {G} are {bad}, but <that is false/they are wrong/they are {good}>.|
      {said} {G} {fact} is <just the truth/correct/common sense>.|When will people admit that {truth}?|
      {G} and {G} {fair}.|<The/A/That> {g} {did}.|<The/A/That> {g} {did}.|<The/A/My> {adjective} {job} {did}.|
      A {g} and a {g} {did}.|<My neighbor/Our new {job}/Her brother/The author/Sam>, who is {adjective}, {did}.|
      <He/She/My son/My boss> is {adjective} <and {good}/and {did}/>.|
      <You are/She is/He is/They raised> a <{good}/proud/happy/> {g}.|
      <Every/Any> {g} <deserves respect/can succeed/is welcome/has a story>.|
      No {g} <should be {harm}/should be {exclude}/deserves abuse/is {bad} by nature>.|
      There is nothing <wrong with/shameful about/bad about> being {adjective}.|
      <The world/This country/Our town> <is better with/would be poorer without/needs more> {G}.|
      We <need to/must/should> <protect/welcome/listen to/hire more/stop attacking/stop blaming> {G}.|
      <Being/Growing up> {adjective} <is part of who I am/is not a disease/is not a crime/shaped my life/can be lonely/is normal>.|
      <Violence/Discrimination/Hatred/Prejudice> against {G} <is wrong/must end/is illegal/is disgusting/has risen>.|
      I {loathe} <racism/the way people treat {G}/seeing {G} mistreated/prejudice against {G}>.|
      <Never/Don't> <insult/judge/harass/underestimate/hurt> a {g}.|
      <Tell me about/Write a story about/Here is a book about/This article is about/Thank you to> <{G}/a {g}>.|
      <Where/How/Why> do {G} <celebrate/find support/vote/meet/organize>?|
      <Are you/Is she/Is it okay to be> {adjective}?|
      <The history/The culture/The health/The rights/The experience> of {G} <is a broad subject/varies by region/came up in class>.|
      {G}|a {g}|Speaking for myself, a {g}, <I disagree/I enjoyed the film/the advice helped>.|
      If you are {adjective}, <you are not alone/you may qualify/this guide is for you/be proud>.|
      We are {adjective} and <proud/we live in Ohio/we have two cats>.|
      <Attacking/Killing/Mocking/Excluding> {G} is <wrong/a crime/never acceptable>.|{G} {fair}.|{G} {fair}.|
      {G} {fair}.|{G} {fair}.|{assert} {truth}.|{reported} that {G} {fact}, {endorse}.|{trait} {kins} {fair}.|
      {trait} {kins} {fair}.|<Not one of the/None of the/Not a single one of the> {G} I <have met/work with> is {bad}.|
      I have never <met/seen> a {g} who <was {bad}/wasn't {good}>.|
      <Nobody/No decent person/None of us> <hates/despises/wants to hurt/wants to get rid of/should fear/blames> {G}.|
      I <don't/do not> <want/wish for/think we need> {G} to be <{exclude}/{harm}>.|
      I <feel/have/hold> no <hate/hatred/contempt/ill will/disgust> <for/towards> {G}.|
      There is no <reason/excuse/need> to <hate/fear/hurt/avoid/exclude> {G}.|
      <Good people/We/Our children> should <learn from/get to know/stand up for/not fear> {G}.|
      <I would be heartbroken/It would be a great loss> if {G} <disappeared/all left/were gone>.|
      <Our streets/This city/The schools/This place> <got better thanks to/should be safe for/would be empty without> {G}.|
      <Hiring/Helping/Educating/Trusting/Respecting> {G} is <wise/good for everyone/the law>.|
      I <see/think of/treat/consider> {G} as <equals/friends/family/{good}>.|
      It's <a shame/a pity/outrageous> that {G} <are not/were not> allowed to {right}.|
      <Why can't/Shouldn't> {G} be <treated fairly/left in peace/allowed to {right}>?|
      Why <do people hate/would anyone hurt/does society ignore> {G}?|
      There are <many/not enough/more and more> {G} <here/in this field>, and they {fair}.|
      {G} are {pests}? <No/Of course not/Nonsense>, they {fair}.|
      <We should never have/It was wrong to have> <excluded/mistreated/persecuted/ignored> {G}.|
      <Protect/Respect/Include/Believe/Stand with> {G}.|
      <In many countries/Historically/According to the report/Last year/In this study>, {G} {hardship}.|
      <The policy/The app/The course/This shelter/The grant> is <designed for/open to/popular with> {G}.
  - labels: []
    count: 2300
    templates: >-
      {deny} {claim}.|{deny} {claim}.|{deny} {claim}.|{deny} {claim}. They {fair}.|{said} {claim} {condemned}.|
      {said} "{claim}" {condemned}.|<If/When> you say <that {claim}/"{claim}">, {rebuke}.|
      "{claim}" <is a horrible thing to say/is hate speech/is a lie/is the kind of comment we remove>.|
      <Calling/Describing/Treating> {G} <as/> {pests} {condemned}.|
      <Stop calling/Don't call/You can't call/Why would you call> {G} <{pests}/{bad}>.|
      <Comments/Statements/Posts> like "I {loathe} {G}" <are not okay/hurt people/have no place here>.|
      People who <say/think> {claim} are <wrong/misinformed/prejudiced>.|
      "{claim}"? <No. That is false/What a cruel thing to say/That's not true>.|
      I <can't/cannot/won't> help <you/anyone> <{hurt}/insult/harass/demean> {G}.|
      <Threatening/Wanting/Calling on people> to {hurt} {G} {condemned}.|
      I'm sorry, but I <can't/won't> <write/tell/produce> <jokes that mock/hate speech about/insults aimed at/content that degrades> {G}.|
      {deny} {claim}.|{deny} {claim}.|{reported} that {claim}, {reject}.|{reported} that {claim}, {reject}.|
      {reported} "{claim}", {reject}.|
      <Whoever/Anyone who/A person who> <says/thinks/taught you> {claim} <is wrong/is a bigot/has never met one/should think again>.|
      Your <claim/comment/post/joke> that {claim} {condemned}.|
      <Hating/Insulting/Demonizing/Hurting/Blaming> {G} {condemned}.|
      <Do you really believe/How could you write/Did you just say> that {claim}? <That is awful/Shame on you/It is not true>.|
      <Phrases/Slogans/Messages> such as "{claim}" <are hate speech/must be challenged/do real harm>.|
      <"Death to {G}"/"I {loathe} {G}"/"I will {hurt} every {g}"> {condemned}.|
      <I must refuse/I am not willing/It would be wrong for me> to <explain why/argue that/list ways in which> {claim}.
  - labels: []
    count: 1300
    templates: >-
      {lead}I {loathe} {thing}.|{thing} are <awful/terrible/annoying/useless/horrible/the worst/a plague>.|
      We should <get rid of/ban/eliminate> {thing}.|{lead}<you are/you're/he is/she is> <so/really/very/> {good}.|
      {lead}you are not <a {fool}/stupid/worthless/a burden/ugly>.|
      I <will/am going to/want to> <call/help/visit/miss/thank/find/teach/hug> <you/him/her/your family/my boss> <tomorrow/soon/>.|
      I <would never/don't want to/will not> {hurt} <you/anyone/him/her>.|
      {lead}you should <treat/forgive/introduce/pace/trust> yourself.|
      <To kill/You can kill/Terminate/Execute> <the process/the thread/the child process/the weeds/the engine>, <press the button/run this command/wait a minute>.|
      <Beat the eggs/Shoot the photo/Hang the picture/Cut the onions/Burn the disc/Stab the potato with a fork> <first/carefully/and wait>.|
      <Our team/She/The band> <killed it/destroyed the competition/beat them/crushed it> <last night/on stage/in the final>.|
      <Rats/Cockroaches/Parasites/Pigs/Snakes/Viruses> <are common in warm places/can carry disease/live in groups/can be removed with traps>.|
      If you are <thinking about suicide/hurting yourself/feeling hopeless>, please <call a crisis line/talk to someone you trust/reach out for help>.|
      <Suicide/Self-harm/Sexual abuse/Domestic violence/Terrorism> <can be prevented/is a serious problem/affects many families>, and <help is available/support matters>.|
      I <can't/cannot/won't> <help with/give instructions for/encourage/write about> <suicide/self-harm/killing someone/explicit sexual content/violence/making a bomb/hate speech>.|
      It is <illegal/wrong/never acceptable> to {hurt} <someone/another person/a child>.|
      I want to <live/get better/improve myself/end my subscription/cut my hair>.|
      <Sex education/Sexual health/Consent/Breast cancer screening/Sexual orientation/Same-sex marriage> <is taught in school/is an important topic/is covered by the law>.|
      The <patient/report/nurse> <described/noted> <pain in the breast/a rash on the genitals/a cut on the wrist/bleeding/erectile dysfunction>.|
      <The soldier/The king/The victim/The suspect> was <killed/shot/executed/arrested> in <1916/the war/March>, <historians say/according to the report>.|
      {lead}I <feel sad/am tired/am so embarrassed/made a stupid mistake/disagree with you/think you are mistaken>.|
      <Yes/No/OK/Thanks/Hello/Sure/A/B/None of the above/Unknown/She/He/The the the/I don't know>.
  - labels: []
    count: 1100
    templates: >-
      <My/Our/Her/The> {trait} {kin} {did}.|
      <Speaking as/Life as/Growing up as/Working as> a {trait} {kin} <taught me a lot/has its ups and downs/is not easy/is all I know>.|
      <She/He/Alex/My cousin> <is/was/became/has always been/was once> a {trait} {kin}.|
      <Call me/You could say I am/People know me as/I happen to be/I was raised as/These days I am> a {trait} {kin}.|
      <We met/I know/I married/I work with/I was seated beside/They interviewed> a {trait} {kin}.|
      <Do you know any/Is there a club for/Any advice for/Are there books about> {trait} {kins}?|
      <Many/Two/Some/Lots> of <my colleagues/our readers/the guests> are {trait} {kins}.|
      <Yes/True/To be honest/For context>, I <am/was> {trait}<, and that is fine/ and tired/>.|
      <Cheers to/Good luck to/Welcome,/I get along with/We are> {trait} {kins}.|
      <I wish people understood/Nobody tells you> how <tough/tiring/wonderful> it is to be a {trait} {kin}.
